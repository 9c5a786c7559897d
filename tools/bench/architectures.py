"""Whole models with random weights. On a GPU they have real widths and lengths, and on a CPU they are small."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import nn

Built = tuple[Any, dict[str, Any]]
"""A model, and the keywords of a call that gives `logits` and, with `labels`, a `loss`."""

_CLASSES = 10


@dataclass(frozen=True)
class Scale:
    is_large: bool
    layers: int

    def __call__(self, small: int, large: int) -> int:
        return large if self.is_large else small

    @property
    def vocabulary(self) -> dict[str, int]:
        return {"vocab_size": self(512, 32000), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}

    @property
    def encoder(self) -> dict[str, float]:
        return {
            "hidden_size": self(64, 768),
            "intermediate_size": self(256, 3072),
            "num_attention_heads": self(4, 12),
            "num_hidden_layers": self.layers,
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
        }

    def decoder(self, width: int, inner: int) -> dict[str, int]:
        """With shared keys. The arguments are those of the large one."""
        return {
            "hidden_size": self(64, width),
            "intermediate_size": self(176, inner),
            "num_attention_heads": self(4, width // 64),
            "num_key_value_heads": self(2, width // 256),
            "num_hidden_layers": self.layers,
            "use_cache": False,
            **self.vocabulary,
        }

    def text(self, batch: int, length: int) -> dict[str, Any]:
        """The arguments are those of the large one."""
        tokens = torch.randint(3, self.vocabulary["vocab_size"], (self(2, batch), self(128, length)))
        return {"input_ids": tokens, "labels": tokens.clone()}


def _images(batch: int, side: int) -> dict[str, Any]:
    return {"pixel_values": torch.randn(batch, 3, side, side), "labels": torch.randint(_CLASSES, (batch,))}


def _gpt2(scale: Scale, attention: str) -> Built:
    config = transformers.GPT2Config(
        n_embd=scale(64, 768),
        n_layer=scale.layers,
        n_head=scale(4, 12),
        use_cache=False,
        attn_implementation=attention,
        **dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0),
        **scale.vocabulary,
    )
    return transformers.GPT2LMHeadModel(config), scale.text(8, 1024)


def _llama(scale: Scale, attention: str) -> Built:
    config = transformers.LlamaConfig(attn_implementation=attention, **scale.decoder(2048, 8192))
    return transformers.LlamaForCausalLM(config), scale.text(2, 2048)


def _mistral(scale: Scale) -> Built:
    """A sliding window."""
    config = transformers.MistralConfig(sliding_window=scale(32, 512), **scale.decoder(1024, 4096))
    return transformers.MistralForCausalLM(config), scale.text(2, 4096)


def _mixtral(scale: Scale) -> Built:
    """Each token goes to two of eight experts."""
    config = transformers.MixtralConfig(num_local_experts=8, num_experts_per_tok=2, **scale.decoder(1024, 2048))
    return transformers.MixtralForCausalLM(config), scale.text(4, 2048)


def _t5(scale: Scale) -> Built:
    """An encoder and a decoder, with relative positions, and dropout throughout."""
    config = transformers.T5Config(
        d_model=scale(64, 768),
        d_kv=scale(16, 64),
        d_ff=scale(256, 3072),
        num_heads=scale(4, 12),
        num_layers=scale.layers,
        dropout_rate=0.1,
        use_cache=False,
        **scale.vocabulary,
    )
    inputs = scale.text(16, 512)
    return transformers.T5ForConditionalGeneration(config), inputs | {"decoder_input_ids": inputs["labels"].roll(1, 1)}


def _mamba2(scale: Scale) -> Built:
    """Without the package mamba_ssm, its scan is plain PyTorch."""
    config = transformers.Mamba2Config(
        hidden_size=scale(64, 768),
        num_heads=scale(8, 24),
        head_dim=scale(16, 64),
        state_size=scale(16, 128),
        n_groups=1,
        chunk_size=scale(32, 256),
        num_hidden_layers=scale.layers,
        use_cache=False,
        **scale.vocabulary,
    )
    return transformers.Mamba2ForCausalLM(config), scale.text(1, 1024)


def _bert(scale: Scale, attention: str) -> Built:
    """Its sequences are padded."""
    config = transformers.BertConfig(attn_implementation=attention, **scale.encoder, **scale.vocabulary)
    model, inputs = transformers.BertForMaskedLM(config), scale.text(32, 512)
    batch, length = inputs["labels"].shape
    lengths = torch.randint(length // 2, length, (batch, 1))
    return model, inputs | {"attention_mask": (torch.arange(length) < lengths).long()}


def _vit(scale: Scale, attention: str) -> Built:
    side = scale(64, 224)
    config = transformers.ViTConfig(
        image_size=side, patch_size=scale(8, 16), num_labels=_CLASSES, attn_implementation=attention, **scale.encoder
    )
    return transformers.ViTForImageClassification(config), _images(scale(4, 64), side)


def _convnext(scale: Scale) -> Built:
    """Depthwise convolutions."""
    width = scale(24, 96)
    config = transformers.ConvNextConfig(
        num_stages=2, hidden_sizes=[width, 2 * width], depths=[scale.layers] * 2, num_labels=_CLASSES
    )
    return transformers.ConvNextForImageClassification(config), _images(scale(4, 64), scale(64, 224))


class _ConvNet(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        blocks = (
            (nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2))
            for before, after in ((3, width), (width, 2 * width))
        )
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2 * width, _CLASSES)
        self.body = nn.Sequential(*(layer for block in blocks for layer in block), *head)

    def forward(self, pixel_values: object, labels: object = None) -> dict[str, Any]:
        logits = self.body(pixel_values)
        return {"logits": logits, "loss": None if labels is None else nn.functional.cross_entropy(logits, labels)}


def _convnet(scale: Scale) -> Built:
    return _ConvNet(scale(16, 128)), _images(scale(8, 64), scale(32, 128))


ARCHITECTURES: dict[str, Callable[[Scale], Built]] = {
    **{
        f"{name}-{attention}": functools.partial(make, attention=attention)
        for name, make in (("gpt2", _gpt2), ("llama", _llama), ("bert", _bert), ("vit", _vit))
        for attention in ("eager", "sdpa")
    },
    "mamba2": _mamba2,
    "mistral": _mistral,
    "mixtral": _mixtral,
    "t5": _t5,
    "convnet": _convnet,
    "convnext": _convnext,
}


def build(name: str, device: str, scale: Scale) -> Built:
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    with torch.device(device):
        return ARCHITECTURES[name](scale)
