"""What the tests of the `torch.compile` backend share."""

import contextlib
import copy
import logging
import re
from logging.handlers import BufferingHandler

import pytest

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
on_each_device = pytest.mark.parametrize("device", DEVICES)
_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}


class Report(BufferingHandler):
    """What the backend logs."""

    def find(self, pattern):
        return re.findall(pattern, "\n".join(record.getMessage() for record in self.buffer), re.MULTILINE)

    @property
    def left(self):
        return dict(self.find(r"^  \d+ of aten\.(\w+)\S*: (.*)"))

    @property
    def regions(self):
        """How many there are in each pass."""
        return [int(count) for count in self.find(r"^(?:forward|backward): \d+ ops? in (\d+) region")]

    @property
    def flops(self):
        """Of each plan."""
        return [float(count) * _PREFIXES[prefix] for count, prefix in self.find(r"^work +([\d.]+) (\w?)flop")]


@contextlib.contextmanager
def reporting(level=logging.INFO):
    log, report = logging.getLogger("tensorc.torch"), Report(10_000)
    log.setLevel(level)
    log.addHandler(report)
    try:
        yield report
    finally:
        log.removeHandler(report)
        log.setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def seeded():
    """For each file that imports it."""
    torch.manual_seed(0)


def compiled(function, **settings):
    torch.compiler.reset()
    return torch.compile(function, backend="tensorc", **{"fullgraph": True, **settings})


def normal(*shape, device="cpu", dtype=torch.float32, grad=False):
    """Each call gives other numbers, but each test the same."""
    return torch.randn(shape, dtype=dtype).to(device).requires_grad_(grad)


def gradients(function, *inputs):
    """Of the sum of its result, for each input."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*leaves).sum(), leaves)


def _observe(function, inputs):
    """The results, the inputs afterwards, and the gradients of a random mix of the results."""
    inputs = copy.deepcopy(inputs)
    torch.manual_seed(1)
    results = torch.utils._pytree.tree_leaves(function(*inputs))
    leaves = [each for each in inputs if getattr(each, "requires_grad", False)]
    roots = [each for each in results if each.requires_grad]
    weights = [normal(*each.shape, device=each.device, dtype=each.dtype) for each in roots]
    gradients = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else ()
    return {"results": results, "inputs": inputs, "gradients": gradients}


def assert_matches_eager(function, *inputs, through=None, tolerance=1e-4, level=logging.INFO):
    with reporting(level) as report:
        got = _observe(compiled(function) if through is None else through, inputs)
    torch.testing.assert_close(got, _observe(function, inputs), rtol=tolerance, atol=tolerance, equal_nan=True)
    return report
