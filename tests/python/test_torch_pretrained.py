"""A pretrained model from the hub, and the misaligned weights that such files give."""

import pytest
import tensorc
from compiled import compiled, normal, on_each_device, seeded, torch  # noqa: F401

MODEL = "distilbert/distilgpt2"


@pytest.fixture
def model_and_prompt():
    transformers = pytest.importorskip("transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")
    return model.eval(), tokenizer("The capital of France is Paris, and that of Italy", return_tensors="pt")


@on_each_device
def test_a_language_model_generates_the_same_tokens(model_and_prompt, device):
    model, prompt = (each.to(device) for each in model_and_prompt)
    wanted = model.generate(**prompt, max_new_tokens=12, do_sample=False)
    model.forward = compiled(model.forward, fullgraph=False)
    assert torch.equal(model.generate(**prompt, max_new_tokens=12, do_sample=False), wanted)


def misaligned(values):
    storage = torch.empty(values.nbytes + 1, dtype=torch.uint8).untyped_storage()[1:]
    return values.new_empty(0).set_(storage, 0, values.shape).copy_(values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_a_misaligned_tensor_is_read_but_not_written(dtype):
    values = normal(5, 7, dtype=dtype)
    assert torch.equal(tensorc.tril(misaligned(values)), values.tril())
    with pytest.raises(tensorc.Error, match="output 0: its elements are misaligned"):
        tensorc.tril(values, out=misaligned(values))


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_misaligned_parameter_moves_unless_something_shares_its_memory(is_shared):
    layer, x = torch.nn.Linear(7, 5, bias=False), normal(3, 7)
    layer.weight.data = misaligned(layer.weight.detach())
    alias = layer.weight.detach() if is_shared else None
    function = compiled(layer)
    function(x).sum().backward()
    assert layer.weight.data_ptr() % 4 == is_shared
    torch.testing.assert_close(layer.weight.grad, x.sum(0).expand(5, 7))
    (alias if is_shared else layer.weight.data).mul_(2)
    torch.testing.assert_close(function(x), layer(x))
