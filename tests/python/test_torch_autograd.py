"""Functions in PyTorch's autograd and under `torch.func`, against the same mathematics in PyTorch."""

import gc
import weakref

import numpy as np
import pytest
import tensorc
from places import TORCH, on

torch = pytest.importorskip("torch")
pytestmark = [on(*TORCH), pytest.mark.filterwarnings("ignore:.*torch.jit.script")]
func, assert_close = torch.func, torch.testing.assert_close

ATTENTION = tensorc.compile("softmax(tril(Q @ K.mT + bias, fill=-inf), -1) @ V")
SHAPES = (5, 3), (5, 3), (5, 5), (5, 3)
ALL = (0, 1, 2, 3)


def attention(q, k, bias, v):
    scores = q @ k.mT + bias
    weights = scores.exp().tril()  # The forward mode of PyTorch's softmax has no backward pass.
    return weights / weights.sum(-1, keepdim=True) @ v


def tensors(place, *shapes, dtype=torch.float64, requires_grad=True):
    generator = torch.Generator().manual_seed(0)
    made = [torch.randn(shape, dtype=dtype, generator=generator).to(place.device) for shape in shapes]
    return [each.requires_grad_(requires_grad) for each in made]


def loss(f):
    return lambda *inputs: f(*inputs).sin().sum()


def over(axes, f):
    return lambda *inputs: func.vmap(f, axes)(
        *(x if a is None else torch.stack([x, 2 * x], a) for x, a in zip(inputs, axes, strict=True))
    )


def by_autograd(f, **options):
    return lambda *inputs: torch.autograd.grad(loss(f)(*inputs), inputs, **options)


def dual(f):
    def tangent(q, *rest):
        forward_ad = torch.autograd.forward_ad
        with forward_ad.dual_level():
            return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(q, q.detach().cos()), *rest)))

    return tangent


def first(f):
    return lambda *inputs: f(*inputs)[0]


TRANSFORMS = {
    "backward": by_autograd,
    "double backward": lambda f: by_autograd(first(by_autograd(f, create_graph=True))),
    "triple backward": lambda f: by_autograd(
        first(by_autograd(first(by_autograd(f, create_graph=True)), create_graph=True))
    ),
    "forward mode": dual,
    "backward of forward mode": lambda f: by_autograd(lambda *inputs: dual(f)(*inputs)[1]),
    "checkpoint": lambda f: by_autograd(
        lambda *inputs: torch.utils.checkpoint.checkpoint(f, *inputs, use_reentrant=False)
    ),
    "vectorized jacobian": lambda f: lambda *inputs: torch.autograd.functional.jacobian(f, inputs, vectorize=True),
    "grad": lambda f: func.grad(loss(f), ALL),
    "vjp": lambda f: lambda *inputs: func.vjp(f, *inputs)[1](inputs[0]),
    "jvp": lambda f: lambda *inputs: func.jvp(f, inputs, inputs),
    "vmap": lambda f: over((1, None, None, 0), f),
    "backward of vmap": lambda f: by_autograd(over((1, None, None, 0), f)),
    "vmap of grad": lambda f: over((0, None, None, None), func.grad(loss(f), ALL)),
    "grad of vmap": lambda f: func.grad(loss(over((None, 2, None, 0), f)), ALL),
    "grad of grad of another": lambda f: func.grad(loss(func.grad(loss(f), 3)), (0, 2)),
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": lambda f: func.hessian(loss(f), (0, 3)),
    "jacfwd of jacfwd": lambda f: func.jacfwd(func.jacfwd(loss(f))),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(loss(f))),
    "functionalize": func.functionalize,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations(place, name):
    inputs = tensors(place, *SHAPES)
    assert_close(TRANSFORMS[name](ATTENTION)(*inputs), TRANSFORMS[name](attention)(*inputs))


def test_a_parameter_in_an_op_that_runs_at_once(place):
    weight = torch.nn.Parameter(tensors(place, (4, 4))[0])
    tensorc.tril(weight, k=-1).sum().backward()
    assert_close(weight.grad, torch.ones_like(weight).tril(-1))
    assert "tril" in tensorc.compile("tril(A)").explain(weight)


def test_nested_arguments_numbers_and_integers(place):
    @tensorc.jit
    def f(tree, scale, power):
        rows = tensorc.take(tree["table"], tree["places"], 0)
        return {"y": [rows**power * scale], "place": tensorc.argmax(rows), "other": tree["constant"] * 2}

    (table,), (constant,) = tensors(place, (4, 3), dtype=torch.float32), tensors(place, (2,), requires_grad=False)
    places = torch.tensor([1, 1, 3], device=place.device)
    for scale in (0.5, 1.5, np.float32(2)):
        compilations = tensorc.cache_info().compilations
        got = f({"table": table, "places": places, "constant": constant}, scale, power=2)
        assert not got["place"].requires_grad
        assert not got["other"].requires_grad
        assert_close(*(torch.autograd.grad(y.sum(), table) for y in (got["y"][0], table[places] ** 2 * float(scale))))
        assert scale != 1.5 or tensorc.cache_info().compilations == compilations
    with pytest.raises(tensorc.Error, match="4 is out of range"):
        f({"table": table, "places": places + 1, "constant": constant}, 1.0, 2)


def test_lazy_conjugates_and_other_kinds_of_array(place):
    (z,), f = tensors(place, (3, 3), dtype=torch.complex128), tensorc.compile("A @ exp(B)")
    other = np.arange(9.0).reshape(3, 3)[::-1] if place.device == "cpu" else z.detach().real
    wanted = torch.as_tensor(other.copy() if place.device == "cpu" else other).to(z.dtype) @ z.mH.exp()
    assert_close(*(torch.autograd.grad(y.abs().sum(), z) for y in (f(other, z.mH), wanted)))


def test_only_the_gradients_that_are_needed_are_computed(place):
    from torch.fx.experimental.proxy_tensor import make_fx

    def results_of_backward(*inputs, asked):
        graph = make_fx(lambda *xs: torch.autograd.grad(ATTENTION(*xs).sum(), [xs[n] for n in asked]))(*inputs).graph
        return [
            each.shape
            for each in graph.find_nodes(op="call_function", target=torch.ops.tensorc.call.default)[-1].meta["val"]
        ]

    q, k, bias, v = tensors(place, *SHAPES)
    assert results_of_backward(q, k, bias, v, asked=ALL) == list(SHAPES)
    assert results_of_backward(q, k, bias, v, asked=[2]) == [(5, 5)]
    assert results_of_backward(q.detach(), k, bias.detach(), v, asked=[1, 3]) == [(5, 3), (5, 3)]


def test_attention_saves_no_square(place):
    q, k, v = tensors(place, *[(2, 1024, 32)] * 3, dtype=torch.float32)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
        tensorc.compile("softmax(tril(Q @ K.mT, fill=-inf), -1) @ V")(q, k, v)
    assert 3 * q.numel() <= sum(sizes) <= 4 * q.numel() + 2 * 2 * 1024


def test_only_what_the_gradient_reads_must_stay_as_it_is(place):
    x, w, shift = (each.clone() for each in tensors(place, (3, 3), (3, 3), (3, 3)))
    y = tensorc.compile("x @ w + shift")(x, w, shift)
    shift += 1
    assert_close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], torch.ones_like(x) @ w.T)
    w += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_graph_frees_its_tensors_at_once(place):
    (x,) = tensors(place, (4, 4))
    gc.disable()
    try:
        hidden = x * 2
        y = tensorc.softmax(hidden)
        references = [weakref.ref(each) for each in (hidden, y)]
        del hidden, y
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()


def test_tensors_without_memory(place):
    inputs = tensors(place, *SHAPES)
    with torch._subclasses.FakeTensorMode() as mode:
        fakes = [mode.from_tensor(each) for each in inputs]
        gradients = by_autograd(ATTENTION)(*fakes)
    assert [(each.shape, each.device.type) for each in gradients] == [(shape, place.device) for shape in SHAPES]
    gradients = by_autograd(ATTENTION)(*(each.detach().to("meta").requires_grad_() for each in inputs))
    assert [(each.shape, each.is_meta) for each in gradients] == [(shape, True) for shape in SHAPES]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", ["jit", "fx", "fx before dispatch"])
def test_tracers_see_the_call(place, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    trace = {
        "jit": torch.jit.trace,
        "fx": lambda f, x: make_fx(f)(x),
        "fx before dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    }[tracer]
    a, b = tensors(place, (7,), (7,), requires_grad=False)
    assert_close(trace(lambda x: tensorc.abs(x) + x, a)(b), abs(b) + b)
    assert_close(trace(lambda x: tensorc.abs(x, out=torch.empty_like(x)), a)(b), abs(b))
    blocks = tensorc.BlockSparse.from_values([[7]], [[0]], a)
    with pytest.raises(tensorc.Error, match="cannot see into a BlockSparse"):
        trace(lambda x: blocks.to_dense() + x, a)


@pytest.mark.parametrize("form", ["values", "blocks", "dense"])
@pytest.mark.parametrize("program", ["tanh(A @ x)", "to_blocks(A * x[0])"])
def test_block_sparse_tensors(place, form, program):
    sections, rows, f = [[2, 3], [1, 3]], [(1, 1), (0, 0)], tensorc.compile(program)
    values, x = tensors(place, (11,), (4, 4))
    dense = torch.block_diag(values[9:].view(2, 1), values[:9].view(3, 3))
    blocks = {
        "values": lambda: tensorc.BlockSparse.from_values(sections, rows, values),
        "blocks": lambda: tensorc.BlockSparse(sections, {(1, 1): values[:9].view(3, 3), (0, 0): values[9:].view(2, 1)}),
        "dense": lambda: tensorc.BlockSparse.from_dense(dense, sections),
    }[form]()
    wanted = (dense @ x).tanh() if "tanh" in program else dense * x[0]
    got = tensorc.sin(f(blocks, x))
    assert_close(*((y, torch.autograd.grad(y.sum(), (values, x), retain_graph=True)) for y in (got, wanted.sin())))
