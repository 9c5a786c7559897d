"""What the backend saves for the backward pass is safe from the caller's changes, and is freed after its last use."""

import math

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401
from tensorc.torch import _region, _stages, backend
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional

# Eager PyTorch saves neither x nor the first result.
UNSAVED = {
    "masked": lambda x, w: (x + 1, x.tril() @ x.tril() @ w),
    "scaled": lambda x, w: (x + 1, (x * 2).sin() * w),
    "sliced": lambda x, w: (x + 1, (x.T[1:] + 1).cos() @ w),
    "result": lambda x, w: (y := x @ w.detach().exp(), (y + 1).sin() * (y - 1).cos()),
}


@on_each_device
@pytest.mark.parametrize("name", UNSAVED)
def test_what_eager_does_not_save_may_change_between_the_passes(name, device):
    leaves = normal(4, 4, device=device, grad=True), normal(4, 4, device=device, grad=True)

    def gradient(function):
        x = leaves[0] * 1
        first, second = function(x, leaves[1])
        x.mul_(3)
        first.mul_(3)
        return torch.autograd.grad(first.sum() + second.sum(), leaves, allow_unused=True)

    torch.testing.assert_close(gradient(compiled(UNSAVED[name])), gradient(UNSAVED[name]), rtol=1e-4, atol=1e-4)


@on_each_device
@pytest.mark.parametrize("read", [torch.tril, lambda b: b], ids=["masked", "plain"])
def test_the_function_may_change_another_view_of_a_saved_input(read, device):
    def step(a, b):
        a.add_(1)
        return (a * 2) @ read(b)

    leaf = normal(2, 4, 4, device=device, grad=True)

    def gradient(function):
        both = leaf * 1
        return torch.autograd.grad(function(both[0], both[1]).sum(), leaf)

    torch.testing.assert_close(gradient(compiled(step)), gradient(step))


def test_an_input_that_eager_saves_is_not_copied():
    x, w, saved = normal(4, 4, grad=True), normal(4, 4, grad=True), set()
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.add(each.data_ptr()), lambda _: None):
        compiled(lambda x, w: F.linear(x, w))(x, w)
    assert saved == {x.data_ptr(), w.data_ptr()}


def test_a_large_parameter_is_not_copied_for_a_few_of_its_rows():
    table, sizes = torch.nn.Parameter(normal(1000, 8)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()), lambda _: None):
        compiled(lambda rows: (table[rows] + table[:2]).sin())(torch.tensor([5, 7]))
    assert max(sizes) == 16


def test_random_numbers_are_drawn_as_often_as_in_eager():
    def noisy(x):
        return (
            checkpoint(lambda x: (x * torch.rand_like(x)).sin(), x, use_reentrant=False)
            * torch.randn_like(x)
            * torch.randn_like(x)
        )

    assert_matches_eager(noisy, normal(4, 4, grad=True))


def test_a_graph_may_be_retained_after_one_was_not():
    fast, x = compiled(lambda x: (x @ x).sin()), normal(4, 4, grad=True)
    wanted, total = torch.autograd.grad(fast(x).sum(), x), fast(x).sum()
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(total, x, retain_graph=True), wanted)


LAYERS = {
    "left to PyTorch": lambda x, w: F.conv1d(x[..., None], w[..., None])[..., 0].tanh(),
    "all taken": lambda x, w: (x @ w).tanh(),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_activations_are_freed_as_the_backward_pass_goes(layer, monkeypatch):
    def model(x, weights):
        for w in weights:
            x = LAYERS[layer](x, w)
        return x.sum()

    x, weights = normal(512, 8), [(normal(8, 8) / 3).requires_grad_() for _ in range(24)]
    saved, counts, run = [], [], _region.Region.run

    def note(tensor):
        if tensor.numel() == x.numel():
            saved.append(StorageWeakRef(tensor.untyped_storage()))
        return tensor.detach()

    def count_and_run(*arguments):
        counts.append(sum(not each.expired() for each in saved))
        return run(*arguments)

    monkeypatch.setattr(_stages, "_LEAST_FREED_BYTES", x.nbytes)
    monkeypatch.setattr(_region.Region, "run", count_and_run)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = compiled(model)(x, weights)
    got = torch.autograd.grad(loss, weights)
    assert len(saved) >= len(weights)
    assert counts[-1] <= len(saved) / 3
    torch.testing.assert_close(got, torch.autograd.grad(model(x, weights), weights), rtol=1e-3, atol=1e-3)


def saved_shapes(function, *inputs):
    shapes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: shapes.append(tuple(each.shape)), lambda _: None):
        compiled(function)(*inputs)
    return sorted(shapes)


ATTENTIONS = {
    "causal": lambda s: s.masked_fill(torch.ones_like(s, dtype=torch.bool).triu(1), -torch.inf).softmax(-1),
    "capped": lambda s: (20 * (s / 20).tanh()).softmax(-1),
    "widened": lambda s: s.softmax(-1, dtype=torch.float64).to(s.dtype),
}


@on_each_device
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_saves_its_result_and_the_statistics_of_its_rows(name, device):
    def attention(q, k, v):
        return ATTENTIONS[name](q @ k.mT / 4) @ v

    inputs = [normal(2, 3, 512, 16, device=device, grad=True) for _ in "qkv"]
    sizes = sorted(math.prod(shape) // (2 * 3 * 512) for shape in saved_shapes(attention, *inputs))
    assert sizes == [1, 1, 16, 16, 16, 16]
    assert_matches_eager(attention, *inputs)


def test_a_wide_product_is_saved_and_not_made_again():
    x, up, down = normal(256, 512, grad=True), normal(512, 1024, grad=True), normal(1024, 512, grad=True)
    assert (256, 1024) in saved_shapes(lambda x, up, down: (x @ up).tanh() @ down, x, up, down)


@on_each_device
@pytest.mark.parametrize(("rows", "classes", "width"), [(256, 300, 32), (2048, 1000, 64), (512, 2000, 512)])
def test_the_gradient_of_a_confident_loss_stays_small_in_16_bits(rows, classes, width, device):
    weights = F.normalize(normal(classes, width, device=device)).bfloat16().requires_grad_()
    labels = torch.arange(rows, device=device) % classes
    x = (60 * weights[labels]).detach().requires_grad_()

    def loss(x, weights):
        return F.cross_entropy((x @ weights.T).float(), labels, reduction="sum")

    got, wanted = (torch.autograd.grad(each(x, weights), x)[0].float() for each in (compiled(loss), loss))
    assert (got - wanted).abs().max() < 1e-3


@on_each_device
def test_a_saved_matrix_is_overwritten_unless_the_graph_is_retained(device, monkeypatch):
    monkeypatch.setattr(_stages, "_LEAST_REUSED_BYTES", 1 << 16)
    x, w = normal(700, 640, device=device, grad=True), normal(640, 600, device=device, grad=True)
    scale, saved = normal(700, 600, device=device), []

    def layer(x, w):
        return ((x @ w / 25).sin() * scale).sum()

    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.detach()) or saved[-1], lambda t: t):
        loss = compiled(layer)(x, w)
    before, wanted = [each.clone() for each in saved], torch.autograd.grad(layer(x, w), (x, w))
    for retains in (True, True, False):
        got = torch.autograd.grad(loss, (x, w), retain_graph=retains)
        torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-4)
        assert sum(not torch.equal(*pair) for pair in zip(saved, before, strict=True)) == (0 if retains else 1)


# Each with whether the gradient through the subtracted maximum is 0.
SHIFTED = {
    "method": (lambda x: (x - x.max(-1, keepdim=True).values).softmax(-1), True),
    "function": (lambda x: F.log_softmax(torch.sub(x, torch.max(x, 0)[0]), dim=0), True),
    "unsqueezed": (lambda x: torch.softmax(x - x.max(1)[0][:, None], 1), True),
    "other axis": (lambda x: (x - x.max(0, keepdim=True).values).softmax(-1), False),
    "transposed": (lambda x: (x - x.max(-1).values).softmax(-1), False),
    "also read": (lambda x: (y := x - x.max(-1, keepdim=True).values).softmax(-1) * y, False),
    "maximum also read": (lambda x: (x - (m := x.max(-1, keepdim=True).values)).softmax(-1) * m, True),
}


@pytest.mark.parametrize("name", SHIFTED)
def test_a_maximum_is_detached_only_if_it_has_no_gradient(name):
    (formula, is_flat), graphs = SHIFTED[name], []

    def observed(module, inputs):
        graphs.append(module.graph)
        return backend(module, inputs)

    torch.compiler.reset()
    assert_matches_eager(formula, normal(6, 6, grad=True), through=torch.compile(formula, backend=observed))
    assert bool(graphs[0].find_nodes(op="call_method", target="detach")) == is_flat


@on_each_device
def test_dead_tensors_are_reused_without_harm(device, monkeypatch):
    def layers(x, kernel, *weights):
        y = F.conv2d(x, kernel, padding=1).flatten(2)
        for weight in weights:
            y = y + (F.layer_norm(y, y.shape[-1:]) @ weight).tanh() @ weight.T / 8
        return y

    monkeypatch.setattr(_stages, "_LEAST_REUSED_BYTES", 0)
    shapes = (4, 3, 8, 8), (96, 3, 3, 3), *[(64, 80)] * 3
    inputs = [normal(*shape, device=device, dtype=torch.float64, grad=True) for shape in shapes]
    assert_matches_eager(layers, *inputs)
    with torch.no_grad():
        torch.testing.assert_close(compiled(layers)(*inputs), layers(*inputs))


def test_large_logits_are_made_after_all_else_is_freed(monkeypatch):
    def model(x, weight, table):
        for _ in range(4):
            x = (x @ weight).tanh()
        return x @ table

    monkeypatch.setattr(_stages, "_LEAST_FREED_BYTES", 1 << 16)
    assert assert_matches_eager(model, normal(200, 8), normal(8, 8), normal(8, 300)).regions == [2]


@on_each_device
def test_a_large_intermediate_is_overwritten_only_in_place(device):
    def layers(x, first, second):
        hidden = (x @ first).view(2, -1, 515)
        return hidden.sin() @ second, (x @ (first * 2)).flip(0).cos() @ second

    inputs = [normal(*shape, device=device) / 8 for shape in ((2050, 256), (256, 515), (515, 256))]
    assert_matches_eager(layers, *inputs, through=compiled(layers, options={"strict": True}), tolerance=1e-3)
