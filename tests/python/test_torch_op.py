"""Functions as ops of `torch.compile` and `torch.export`."""

import dataclasses
import logging
import random
import string

import pytest
import tensorc
from places import TORCH, on
from support import run_python

torch = pytest.importorskip("torch")
pytestmark = [on(*TORCH), pytest.mark.filterwarnings("ignore:.*torch.jit.script")]
assert_close = torch.testing.assert_close

ATTENTION = tensorc.compile("softmax(tril(Q @ K.mT * scale, fill=-inf), -1) @ V")


@tensorc.jit
def statistics(tree):
    return {"mean": tensorc.mean(tree["x"], -1), "place": [tensorc.argmax(tree["x"], -1)]}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 12)

    def forward(self, x):
        q, k, v = self.linear(x).chunk(3, -1)
        found = statistics({"x": ATTENTION(q, k, V=v, scale=0.5)})
        return tensorc.cumsum(tensorc.astype(found["mean"], tensorc.f64), axis=1).sin() + found["place"][0]


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def with_gradients(model, x):
    y = model(x)
    return y, torch.autograd.grad(y.sum(), list(model.parameters()))


def count_compilations():
    from torch._dynamo.testing import CompileCounterWithBackend

    return CompileCounterWithBackend("aot_eager")


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor", "tensorc"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_one_graph_with_any_backend(place, backend, dynamic):
    model = Model().to(place.device)
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic)
    for n, shape in enumerate([(2, 5, 4), (3, 70, 4)][: 1 + dynamic]):
        x = torch.randn(shape, device=place.device)
        with torch.compiler.set_stance("fail_on_recompile" if n else "default"):
            assert_close(with_gradients(compiled, x), with_gradients(model, x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("program", "graphs"),
    [
        ("A.mT @ B", 1),
        ("reshape(A, -1), concat((A, B, B))", 1),
        ("A[1:, ::2], pad(A, 2), A[:40]", 1),
        ("diagonal(A), pack_tril(A @ B.mT)", 1),
        ("A[::2, ::3][:9, 0]", 3),
    ],
)
def test_dynamic_shapes(place, program, graphs):
    f, counter = tensorc.compile(f"unused = B; {program}"), count_compilations()
    compiled = torch.compile(lambda a, b: f(A=a, B=b), backend=counter, fullgraph=True, dynamic=True)
    for shape in [(6, 9), (11, 7), (50, 8)]:
        a, b = torch.randn((2, *shape), device=place.device).unbind()
        assert_close(compiled(a.clone(), b.clone()), f(A=a, B=b))
    assert counter.frame_count == graphs


def test_numbers_that_change(place):
    f = tensorc.compile("x * n + s")
    compiled = torch.compile(lambda x, s: f(x, len(x), s), backend="aot_eager", fullgraph=True, dynamic=True)
    for size, shift in [(3, 0.5), (5, 1.5), (6, 2)]:
        x = torch.randn(size, device=place.device, requires_grad=True)
        y = compiled(x, shift)
        assert_close((y, *torch.autograd.grad(y.sum(), x)), (x * size + shift, torch.full_like(x, size)))


def test_a_function_or_an_op_is_compiled_itself(place):
    x = torch.randn(3, 3, device=place.device)
    for f in (tensorc.tril, tensorc.compile("tril(x)")):
        assert_close(torch.compile(f, backend="aot_eager", fullgraph=True)(x), x.tril())


def test_each_function_has_its_own_graph(place):
    x = torch.randn(3, device=place.device)
    compiled = torch.compile(lambda f, x: f(x) + 1, backend="aot_eager", fullgraph=True)
    for n in range(3):
        assert_close(compiled(tensorc.jit(lambda x, n=n: x * n), x), x * n + 1)


def test_transformations_inside_a_graph(place):
    f = tensorc.compile("sum(x ** 3)")
    x, ours = torch.randn(2, 3, device=place.device), tensorc.vmap(tensorc.grad(f))
    for run in (torch.func.vmap(torch.func.grad(f)), ours, lambda x: tensorc.maximum(3 * x * x, 0, out=x.clone())):
        assert_close(torch.compile(run, backend="aot_eager", fullgraph=True)(x), 3 * x * x)
    assert_close(
        torch.compile(lambda x: tensorc.vmap(tensorc.grad(lambda x: f(x)))(x) + 0, backend="eager")(x), 3 * x * x
    )


def test_it_joins_a_region_of_the_backend(place, caplog):
    q = torch.randn(6, 4, device=place.device, requires_grad=True)
    with caplog.at_level(logging.INFO, "tensorc.torch"):
        torch.compile(lambda q: ATTENTION(q.sin(), q, 0.5, q).cos(), backend="tensorc")(q).sum().backward()
    assert caplog.text.count("1 region") == caplog.text.count("0 left") == 2


STALE = """
import sys, torch, tensorc
from torch._dynamo.utils import counters
def body(x):
    return x ** int(sys.argv[1])
body.__name__ = sys.argv[2]
f, x = tensorc.jit(body), torch.tensor([2.0], requires_grad=True)
y = torch.compile(lambda x: f(x), fullgraph=True)(x)
print(y.item(), torch.autograd.grad(y, x)[0].item(), counters["inductor"]["fxgraph_cache_hit"] > 0)
"""


def test_inductor_s_cache_never_gives_another_function(place):
    if place.device != "cpu":
        pytest.skip("it is about the CPU")
    name = "".join(random.SystemRandom().choices(string.ascii_letters, k=16))  # So that the first run finds no entry.
    assert [run_python("-Wignore", "-c", STALE, power, name).split() for power in "23"] == [
        ["4.0", "4.0", "False"],
        ["8.0", "12.0", "True"],
    ]


LOAD = """
import sys, torch, tensorc.torch
model = torch.export.load(sys.argv[1]).module()
x, wanted = torch.load(sys.argv[2])
y = model(x)
torch.testing.assert_close((y, torch.autograd.grad(y.sum(), list(model.parameters()))), wanted)
"""


@pytest.mark.parametrize("strict", [False, True])
def test_export(place, strict, tmp_path):
    pytest.importorskip("cloudpickle")
    model, x = Model().to(place.device), torch.randn(3, 9, 4, device=place.device)
    free = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    program = torch.export.export(model, (x[:2, :5].clone(),), dynamic_shapes=[free], strict=strict)
    wanted = with_gradients(model, x)
    assert_close(with_gradients(program.module(), x), wanted)
    assert_close(program.run_decompositions().module()(x), wanted[0])
    if not strict:
        assert_close(*(torch.func.grad(lambda x, f=each: f(x).sum())(x) for each in (program.module(), model)))
        torch.export.save(program, tmp_path / "model.pt2")
        torch.save((x, wanted), tmp_path / "data.pt")
        run_python("-Wignore", "-c", LOAD, tmp_path / "model.pt2", tmp_path / "data.pt")


def test_the_op_passes_pytorch_s_own_checks(place):
    from torch.fx.experimental.proxy_tensor import make_fx

    q = torch.randn(6, 4, device=place.device, requires_grad=True)
    _, call, *_ = make_fx(lambda q: ATTENTION(q, q, 0.5, q))(q).graph.nodes
    arguments = torch.fx.map_arg(call.args, lambda _: q)
    torch.library.opcheck(
        call.target,
        arguments,
        test_utils=("test_schema", "test_autograd_registration", "test_faketensor", "test_aot_dispatch_static"),
    )
    assert_close(
        torch.vmap(lambda q: call.target(*torch.fx.map_arg(call.args, lambda _: q))[0])(q[None])[0],
        ATTENTION(q, q, 0.5, q),
    )


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def test_dataclasses_as_arguments_and_results(place):
    swapped = tensorc.jit(lambda pair: Pair(pair.second * 2, pair.first))
    paired = tensorc.jit(lambda x: Pair(x, x + 1))

    def step(x):
        pair = swapped(paired(x))
        return pair.first * pair.second

    x = torch.arange(3.0, device=place.device)
    assert_close(torch.compile(step, backend="aot_eager")(x), 2 * (x + 1) * x)


def test_a_first_call_that_breaks_the_graph(place):
    apply = tensorc.jit(lambda function, x: function(x))
    x = torch.arange(3.0, device=place.device)
    assert_close(torch.compile(lambda x: apply(tensorc.exp, x) + 1, backend="aot_eager")(x), x.exp() + 1)
