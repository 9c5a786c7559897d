"""Causal linear attention in plain PyTorch, with its gradients. The backend sees the mask, and skips what it hides."""

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    length = q.shape[-2]
    is_future = torch.ones(length, length, dtype=torch.bool, device=q.device).triu(1)
    return (q @ k.mT).masked_fill(is_future, 0) @ v


torch.manual_seed(0)
inputs = [(torch.randn(2, 1000, 32, device=device) / 4).requires_grad_() for _ in "qkv"]

got = torch.compile(attend, backend="tensorc")(*inputs)
wanted = attend(*inputs)

weights = torch.randn_like(wanted)
got_gradients, wanted_gradients = (torch.autograd.grad(each, inputs, weights) for each in (got, wanted))
torch.testing.assert_close((got, got_gradients), (wanted, wanted_gradients), rtol=1e-3, atol=1e-3)
print("the output and three gradients agree with eager PyTorch's")
