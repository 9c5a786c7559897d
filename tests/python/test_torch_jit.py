"""`tensorc.torch.jit`, against the functions that it decorates."""

import copy
import gc
import weakref

import pytest
import tensorc
from places import TORCH, on
from support import run_python

torch = pytest.importorskip("torch")
jit = pytest.importorskip("tensorc.torch").jit
pytestmark = [on(*TORCH), pytest.mark.filterwarnings("ignore:.*torch.jit.script")]
F, nn, assert_close = torch.nn.functional, torch.nn, torch.testing.assert_close


def windowed(q, k, v, window=3):
    i = torch.arange(q.shape[-2], device=q.device)
    hidden = (i[:, None] < i) | (i[:, None] - i >= window)
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(hidden, -torch.inf).softmax(-1) @ v


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(4), nn.Linear(4, 12)
        self.register_buffer("gain", torch.rand(4))

    def forward(self, x):
        return x + windowed(*self.linear(self.norm(x)).chunk(3, -1)) * (self.gain if self.training else 2)


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def inputs(place, count, shape=(2, 6, 4)):
    return [torch.randn(shape, dtype=torch.float64, device=place.device, requires_grad=True) for _ in range(count)]


def with_gradients(f, *xs):
    y = f(*xs)
    return y, torch.autograd.grad(y.sin().sum(), [*xs, *(f.parameters() if isinstance(f, nn.Module) else ())])


def with_no_grad(x, y):
    with torch.no_grad():
        scale = x.abs().amax()
    return x * scale * y.detach() + y


def in_place(x, y):
    z = x * y
    z[:, 0] = 1
    return z.add_(x).relu_()


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: windowed(x, y, x),
        lambda x, y: F.scaled_dot_product_attention(x, y, y, is_causal=True),
        lambda x, y: F.scaled_dot_product_attention(x, y[:1], y[:1], y[0] @ x[0].T > 1, scale=0.3, enable_gqa=True),
        lambda x, y: F.scaled_dot_product_attention(x, y, y, attn_mask=x @ y.mT),
        lambda x, y: F.gelu(F.rms_norm(x, (4,))) * F.silu(y).var(-1, keepdim=True),
        lambda x, y: F.cross_entropy(x.flatten(0, 1), y.flatten(0, 1).argmax(-1)) + y.logsumexp(1),
        lambda x, y: torch.linalg.cholesky(x.mT @ x + torch.eye(4, device=x.device)) @ y.mT,
        lambda x, y: tensorc.tril(x) * jit(torch.exp)(y),
        lambda x, y: x * torch.tensor([0.5, 1, 2, 4], device=x.device) + y * torch.tensor(3.0),
        lambda x, y: torch.cdist(x, x).sum() + (x * 0).norm(dim=-1).sum() + (y - y.detach()).std(1),
        lambda x, y: F.batch_norm(x, None, None, y[0, :, 0], training=True),
        lambda x, y: torch.lerp(x, y.mT.contiguous().mT, 0.25) + torch.lerp(y.mT.contiguous().mT, x, 0.75),
        with_no_grad,
        in_place,
    ],
)
def test_values_and_gradients(place, f):
    xs = inputs(place, 2)
    assert_close(with_gradients(jit(f), *xs), with_gradients(f, *xs))


@pytest.mark.parametrize(
    "f",
    [
        *(F.relu, F.relu6, F.hardtanh, F.hardswish, F.hardsigmoid, F.leaky_relu, F.logsigmoid, torch.abs),
        lambda x: x.clamp(0, 1),
        lambda x: x.clamp(x.flip(1), x.roll(1, 1) + 2) + x.clamp_min(1) * 3 + x.clamp_max(x.flip(0)) * 5,
        lambda x: x.max(1).values + x.min(1).values * 3,
        lambda x: x.amax(1) + x.max() + (x * x).bfloat16().max(1, True).values,
        lambda x: x.norm(0.5, 1),
        lambda x: F.embedding(x.detach().abs().long() % 2, x, padding_idx=1),
    ],
)
def test_slopes_at_kinks_and_ties_are_pytorch_s(place, f):
    x = torch.tensor([[0, 0, 1, 1, -1, -1], [3, -3, 6, 6, 0.5, -3]], dtype=torch.float64, device=place.device)
    assert_close(with_gradients(jit(lambda x: f(x)), x.requires_grad_()), with_gradients(f, x))


def by_hand(q, k, v):
    scores = q @ k.mT
    weights = (scores - scores.max(-1, keepdim=True).values).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


def test_it_is_one_function_with_all_derivatives(place):
    from torch.fx.experimental.proxy_tensor import make_fx

    xs, f = inputs(place, 3, (4, 2)), jit(strict=False)(windowed)
    targets = {node.target for node in make_fx(lambda *xs: f(*xs))(*map(torch.detach, xs)).graph.nodes}
    assert {each for each in targets if isinstance(each, torch._ops.OpOverload)} == {torch.ops.tensorc.call.default}
    assert torch.autograd.gradcheck(f, xs, check_forward_ad=True, fast_mode=True)
    assert_close(*(torch.func.hessian(lambda *xs, f=each: f(*xs).sin().sum())(*xs) for each in (f, windowed)))


@pytest.mark.parametrize("f", [windowed, by_hand, lambda *xs: F.scaled_dot_product_attention(*xs, is_causal=True)])
def test_attention_saves_its_result_and_numbers_for_each_row(place, f):
    q, k, v = (each.float() for each in inputs(place, 3, (2, 2, 1024, 32)))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        y = jit(f)(q, k, v)
    others = [each for each in saved if all(each.data_ptr() != known.data_ptr() for known in (q, k, v, y))]
    assert sum(each.numel() for each in others) <= 2 * q[..., 0].numel()


def test_other_arguments_are_compiled_in(place):
    traces = []

    @jit
    def f(tree, axis, *, mode=None):
        traces.append(axis)
        return {"sum": [tree["x"].sum(axis)], "mode": tree["x"] * (2 if mode == "double" else 1)}

    (x,) = inputs(place, 1)
    for axis, mode in [(0, None), (1, "double"), (0, None)]:
        got = f({"x": x}, axis, mode=mode)
        assert_close(got, {"sum": [x.sum(axis)], "mode": x * (2 if mode else 1)})
        got["mode"].sum().backward()
    assert traces == [0, 1]


@pytest.mark.parametrize("backend", [None, "inductor", "tensorc"])
def test_a_layer_inside_a_model(place, backend):
    plain = nn.Sequential(nn.Linear(4, 4), Block(), nn.Tanh()).double().to(place.device)
    model = copy.deepcopy(plain)
    assert jit(model[1]) is model[1]
    run = torch.compile(model, backend=backend, fullgraph=True, dynamic=backend == "inductor") if backend else model
    for is_training, shape in [(True, (2, 6, 4)), (backend is not None, (3, 9, 4))]:
        plain.train(is_training), model.train(is_training)
        xs = inputs(place, 1, shape)
        assert_close(with_gradients(run, *xs), with_gradients(plain, *xs))


def test_a_module_is_not_kept(place):
    block = jit(Block().double().to(place.device))
    forward, reference = block.forward.__func__, weakref.ref(block)
    block(*inputs(place, 1)).sum().backward()
    del block
    gc.collect()
    assert forward
    assert reference() is None


def test_autocast(place):
    x, f = inputs(place, 1)[0].float(), jit(lambda x: x @ x.mT)
    with torch.autocast(place.device, torch.bfloat16):
        assert_close(f(x), x @ x.mT)
    assert f(x).dtype == torch.float32


class Decorated(Block):
    forward = jit(Block.forward)


def test_export(place, tmp_path):
    pytest.importorskip("cloudpickle")
    model, (x,) = Decorated().double().to(place.device), inputs(place, 1, (3, 7, 4))
    program = torch.export.export(model, (x[:2].detach(),), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((x, model(x)), tmp_path / "data.pt")
    check = "x, y = torch.load(sys.argv[2]); torch.testing.assert_close(torch.export.load(sys.argv[1]).module()(x), y)"
    run_python(
        "-Wignore", "-c", f"import sys, torch, tensorc.torch; {check}", tmp_path / "model.pt2", tmp_path / "data.pt"
    )


class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda x: x)
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, gradient: 2 * gradient)


CAPTURED = torch.ones(4)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x.cummax(0).values, "<lambda> cannot be one tensorc function: it uses aten.cummax"),
        (lambda x: F.dropout(x, 0.5), "it uses aten"),
        (lambda x: x * CAPTURED.to(x.device), "neither an argument nor"),
        (lambda x: x.mul_(2), "changes an argument"),
        (lambda x: x if x.sum() > 0 else -x, "depends on the values"),
        (lambda x: x[x > 0], "depends on the|it uses aten"),
        (lambda x: x.shape, "must return tensors"),
        (Doubling.apply, "autograd.Function"),
    ],
)
def test_what_cannot_be_lowered_is_named(place, f, message):
    with pytest.raises(tensorc.Error, match=message):
        jit(lambda x: f(x))(inputs(place, 1)[0].detach())


def test_faults_in_data_are_pytorch_s(place):
    if place.device != "cpu":
        pytest.skip("it is about the CPU")
    table, f = torch.randn(4, 3), jit(F.embedding)
    assert_close(f(torch.tensor([3, 0]), table), table[[3, 0]])
    with pytest.raises(IndexError):
        f(torch.tensor([4, 0]), table)
    with pytest.raises(RuntimeError, match="out of range"):
        torch.vmap(f, (0, None))(torch.tensor([[4, 0]]), table)
