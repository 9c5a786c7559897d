"""`torch.compile(backend="tensorc")` gives what eager PyTorch gives, and finds the structure in unchanged code."""

import copy
import logging
import math

import pytest
import tensorc
from compiled import DEVICES, assert_matches_eager, compiled, normal, reporting, seeded, torch  # noqa: F401

F = torch.nn.functional


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


# Each is of x: f32[4, 6] and y: f32[6, 6], and is compiled whole, with its gradients.
FAMILIES = {
    "arithmetic": lambda x, y: [
        torch.add(x, y[0], alpha=2) * 3 - x / y[1] + (1 - x) ** 2 + 2**x + x.abs() ** -0.5,
        x.exp().log1p().sqrt() + x.sin() * x.cos().tanh() + x.erf().expm1() + x.sigmoid().log2(),
        torch.maximum(x, y[:4]).clamp(-1, 0.5) + torch.where(x > y[2], x.floor(), x % 0.7) + x.trunc() * x.sign(),
    ],
    "activations": lambda x, y: [
        F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + F.relu(x) + F.leaky_relu(x) + F.softplus(x) + F.elu(x),
        F.layer_norm(x, (6,), y[0], y[1]) + F.rms_norm(x, (6,), y[2]) + F.normalize(x),
        x.softmax(0) + x.log_softmax(-1) + F.mse_loss(x, y[:4]),
    ],
    "reductions": lambda x, y: [
        x.sum() + x.mean(0) + y.amax(1) + x.var(0) + y.std() + y.logsumexp(0),
        x.cumsum(1) + x.amin((0, 1), keepdim=True),
        *(x.detach().cumprod(0), *x.detach().max(1), *x.detach().min(0, keepdim=True)),
        *(x.argmax(), x.argmin(1), (x > 1).any(0), (x > -9).all()),
    ],
    "moves": lambda x, y: [
        torch.cat([x, y[1::2].flip(1)]).T.reshape(3, -1) * 2,
        torch.stack(x.split(3, 1), -1).unsqueeze(0).expand(2, -1, -1, -1).permute(2, 0, 3, 1) + y[-1, 2],
        F.pad(x, (2, -1, 0, 1), value=3.0).roll(2, 1).repeat(2, 1, 2) + sum(y.unbind(1))[3],
    ],
    "matrices": lambda x, y: [
        torch.addmm(y[0], x, y.tril(-1), beta=0.5, alpha=2).triu(1) + x @ y.T + (y @ y[1]).dot(y[2]),
        torch.baddbmm(y[:2, :2], x.view(2, 2, 6), y.view(2, 6, 3)[..., 1:]),
        x.diagonal(1).diag_embed(-2) + y.trace() + torch.einsum("ij,jk,lk->", x, y, x),
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_ops(family, device):
    inputs = normal(4, 6, device=device, grad=True), normal(6, 6, device=device, grad=True)
    report = assert_matches_eager(FAMILIES[family], *inputs)
    assert (report.left, report.regions) == ({}, [1, 1])


def test_promotion(device):
    def mix(small, whole, half, flags, z):
        double = z.abs().sum().double()
        return [
            *(small + 200, small * 0.5, small / whole, small.sqrt(), small + whole, small.sum(), flags + flags),
            *(whole // 3, whole % -4, whole.div(-3, rounding_mode="trunc"), whole**2, whole > 0.5, flags.cumsum(0)),
            *(half * 1e-6 * 1e5, half + whole, half * double, half == 0.1, flags ^ (whole < 0), z.conj() * half),
        ]

    whole = torch.arange(-5, 7, device=device).where(torch.arange(12, device=device) != 5, 9).int()
    z = normal(12, device=device, dtype=torch.complex64)
    report = assert_matches_eager(
        mix, whole.abs().byte() * 20, whole, whole.bfloat16() / 10, whole > 2, z, tolerance=0.01
    )
    assert not report.left


def test_shifts_by_any_count(device):
    def shift(x, count):
        return [x << count, x >> count, x << 40, x >> 31, x ^ count]

    whole = torch.tensor([-(2**31), -7, -1, 0, 5, 31, 32, 2**31 - 1], dtype=torch.int32, device=device)
    assert not assert_matches_eager(shift, whole[:, None], whole).left


def test_nan_and_infinity(device):
    def edges(x):
        y = x[:, None]
        return [
            *(x.relu(), x.sign(), x.clamp(-1, 1), torch.minimum(x, y), x.amax(), *x.max(0), x**y, x / y, x.isinf()),
            *((x + y).softmax(1), x.nan_to_num(), torch.addmm(y * x, y.isnan().float(), x[None].sign(), beta=0)),
        ]

    assert_matches_eager(edges, torch.tensor([-math.inf, -2, 0, math.nan, 0.5, math.inf], device=device))


def test_a_smooth_loss_keeps_nan_in_its_gradient():
    x = torch.tensor([-3, 0.2, math.nan, 0.9] * 16, requires_grad=True)
    assert_matches_eager(lambda x: [F.smooth_l1_loss(x, x.flip(0), beta=0.8, reduction=r) for r in ("none", "mean")], x)


def test_solves(device):
    def solve(a, b):
        lower = torch.linalg.cholesky_ex(a @ a.mT + torch.eye(5, device=a.device)).L
        upper = torch.linalg.cholesky_ex(a @ a.mT + 2 * torch.eye(5, device=a.device), upper=True).L
        w = torch.linalg.solve_triangular(lower, b, upper=False)
        return torch.linalg.solve_triangular(upper, w.mT, upper=True, left=False, unitriangular=True)

    inputs = [normal(*shape, device=device, dtype=torch.float64, grad=True) for shape in [(3, 5, 5), (5, 2)]]
    assert not assert_matches_eager(solve, *inputs).left


def test_gathers(device):
    def gather(table, indices):
        return F.embedding(indices, table) + table[indices - 7], table.index_select(1, indices[0] % 3)

    indices = torch.randint(7, (2, 5), device=device)
    assert not assert_matches_eager(gather, normal(7, 3, device=device), indices).left


def test_what_is_left_is_reported(device):
    def mixed(x):
        _, values, info = torch.ops.aten._linalg_det(x.cummax(1).values * 2)
        return x.sigmoid().bernoulli().exp() + torch.rand_like(x) + info, values.tril(-9)

    report = assert_matches_eager(mixed, normal(4, 4, device=device))
    assert report.left["cummax"] == "tensorc has no such op"
    assert "results" in report.left["_linalg_det"]


def test_an_op_that_is_left_cuts_only_what_it_needs():
    def branches(a, b):
        product = a @ b
        return (a + 1).cummax(1).values, product.diagonal() * 2

    report = assert_matches_eager(branches, normal(200, 200), normal(200, 200), level=logging.DEBUG, tolerance=1e-3)
    assert sum(report.flops) < 200**3 / 10


def _ones(x, **options):
    return torch.ones(x.shape[-2:], device=x.device, **options)


def _rows(x, **options):
    return torch.arange(x.shape[-1], device=x.device, **options)[:, None]


MASKS = {
    "tril": lambda x: x.tril(),
    "equal to 0": lambda x: x.masked_fill(_ones(x).tril() == 0, 0),
    "inverted": lambda x: x.masked_fill(~_ones(x, dtype=torch.bool).tril(), 0),
    "bool": lambda x: x.masked_fill(torch.triu(_ones(x), diagonal=1).bool()[None], 0),
    "where": lambda x: torch.where(torch.ones_like(x).tril() > 0, x, torch.tensor(0.0)),
    "arange": lambda x: torch.where(_rows(x) >= _rows(x).T, x, 0),
    "difference": lambda x: x.where((_rows(x) - _rows(x).T >= 0) & (_rows(x) - _rows(x).T < 900), 0),
    "int32": lambda x: x * (_rows(x, dtype=torch.int32) >= _rows(x, dtype=torch.int32).T),
    "product": lambda x: x * _ones(x).tril(),
    "complement": lambda x: (1 - _ones(x).triu(1)) * x,
}
N = 1024


@pytest.mark.parametrize("mask", MASKS)
def test_masks_become_structure(mask):
    def product(a, b):
        return MASKS[mask](a) @ b

    report = assert_matches_eager(product, normal(1, N, N), normal(1, N, 512), level=logging.DEBUG, tolerance=1e-3)
    assert report.regions == [1]
    assert sum(report.flops) < 0.65 * (2 * N * N * 512)


SCORE_MASKS = {
    "filled": lambda scores: scores.masked_fill(_ones(scores).tril() == 0, -math.inf),
    "added": lambda scores: scores + torch.full(scores.shape[-2:], -math.inf).triu(1),
}


@pytest.mark.parametrize("mask", SCORE_MASKS)
def test_masked_scores_are_not_computed(mask):
    def weights(q, k):
        return SCORE_MASKS[mask](q @ k.mT / 16).softmax(-1)

    report = assert_matches_eager(weights, normal(2, 1, N, 256), normal(2, 1, N, 256), level=logging.DEBUG)
    assert sum(report.flops) < 0.7 * (4 * N * N * 256)


# With the most work that either pass may do, as a share of one product.
STRUCTURED = {
    "triangle": (lambda a, b: MASKS["inverted"](a) @ b, 1.3),
    "masked product": (lambda a, b: (a @ b / 8).tril().sum(0), 1.3),
    "diagonal": (lambda a, b: (a @ b).diagonal(), 0.01),
    "trace": (lambda a, b: torch.trace(a @ b), 0.01),
}


@pytest.mark.parametrize("name", STRUCTURED)
def test_both_passes_keep_structure(name):
    function, share = STRUCTURED[name]
    inputs = normal(N, N, grad=True), normal(N, N, grad=True)
    forward, backward = assert_matches_eager(function, *inputs, level=logging.DEBUG, tolerance=2e-3).flops
    assert forward < share / 2 * (2 * N**3)
    assert backward < share * (2 * N**3)


def test_a_scatter_in_the_backward_pass_costs_no_structure():
    def function(table, indices, b):
        return table[indices].tril() @ b

    inputs = normal(N, N, grad=True), torch.arange(N), normal(N, N, grad=True)
    assert sum(assert_matches_eager(function, *inputs, level=logging.DEBUG, tolerance=2e-3).flops) < 1.9 * (2 * N**3)


@pytest.fixture
def default_dtype():
    yield torch.set_default_dtype
    torch.set_default_dtype(torch.float32)


def test_the_backward_pass_keeps_the_default_type_of_the_forward_pass(default_dtype):
    def function(x):
        places = torch.arange(2**24, 2**24 + 2)
        return x.masked_fill(places > 2**24 + 0.5, 0).sin() + x * (places / 1 - torch.full((2,), 2.0**24))

    default_dtype(torch.float64)
    x = torch.zeros(2, requires_grad=True)
    total = compiled(lambda x: function(x) * 2)(x).sum()
    default_dtype(torch.float32)
    assert torch.autograd.grad(total, x)[0].tolist() == [2, 2]


def test_a_trace_has_the_type_that_autocast_gives_it(device):
    x = torch.tensor([256, 1, 0.5], dtype=torch.bfloat16, device=device).diag()
    with torch.autocast(device, torch.bfloat16):
        assert_matches_eager(lambda x: x.trace(), x, tolerance=0)


def test_vmap(device):
    def function(x, labels):
        return torch.vmap(lambda x, label: (x.cos(), x.trace() * F.one_hot(label, 3))[1])(x, labels)

    assert_matches_eager(function, normal(2, 3, 3, device=device, grad=True), torch.tensor([2, 0], device=device))


def test_a_scatter_of_floats_keeps_the_other_integers(device):
    def scatter(keys, values):
        return (
            keys.select_scatter(values, 0, 0),
            keys.slice_scatter(values[None], 0, 0, 1),
            keys.diagonal_scatter(values),
        )

    keys, values = torch.full((2, 2), 2**53 + 1, device=device), torch.tensor([1.5, -2], device=device)
    assert_matches_eager(scatter, keys, values, tolerance=0)


def test_a_part_of_a_split_may_be_masked(device):
    def masked_parts(x, w):
        head, tail = (x @ w).split([1, 3])
        first, second = (w @ x)[:2].unbind()
        gate, value = (x @ x).unsafe_chunk(2)  # As in an LSTM's cell.
        return tail.tril() @ w + head, first.diag_embed() @ second, gate.sigmoid() * torch.zeros_like(value) + value

    assert_matches_eager(masked_parts, normal(4, 4, device=device, grad=True), normal(4, 4, device=device, grad=True))


@pytest.mark.parametrize(("columns", "is_packing"), [(5, True), (4, False)])
def test_tril_indices_pack_a_triangle(columns, is_packing, device):
    def pack(x):
        places = torch.tril_indices(x.shape[-2], columns, -1, device=x.device)
        return (x * 2)[:, places[0], places[1]]

    assert bool(assert_matches_eager(pack, normal(2, 6, 5, device=device)).left) != is_packing


@pytest.mark.parametrize("settings", [{"options": {"fast": True}}, {"mode": "fastest"}])
def test_unknown_settings_are_refused(settings):
    with pytest.raises(Exception, match=r"'fast'|'fastest'"):
        compiled(lambda x: x + 1, **settings)(normal(2))


def test_inputs_may_be_any_views(device):
    x, z = normal(8, 9, device=device), normal(4, 4, device=device, dtype=torch.complex64)
    inputs = x[1:5, 1::2], x.T[2:6, :4], x[0, :4].expand(4, 4), z.mH
    function = lambda a, b, c, d: (a.tril() @ b + c) * d  # noqa: E731
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs))


def test_inputs_are_mutated(device):
    def mutate(x, y, w):
        x.mul_(2).diagonal().add_(y[0])
        y[1:, ::2] = x[:3, :2]
        y[0].zero_()
        return (x @ y).relu_() * w

    assert_matches_eager(
        mutate, normal(4, 4, device=device).T, normal(4, 4, device=device), normal(4, device=device, grad=True)
    )


def test_a_masked_input_may_be_mutated_afterwards(device):
    def mutate(x, y, w):
        products = x.T[1:].tril() @ w, (y * 2).triu() @ w
        x.add_(1)
        y[0].zero_()
        return products

    assert_matches_eager(mutate, *(normal(4, 4, device=device, grad=grad) for grad in (False, False, True)))


def test_inputs_that_overlap_are_mutated(device):
    def mutate(a, b):
        a += 1
        return a * b

    x = normal(6, device=device)
    y = x.clone()
    torch.testing.assert_close((compiled(mutate)(x[1:], x[:-1]), x), (mutate(y[1:], y[:-1]), y))


def test_outputs_have_the_strides_and_aliases_of_eager(device):
    def outputs(x):
        y = x.permute(2, 0, 1) + 1
        return (
            y,
            y[1],
            x[0],
            x.clone(),
            torch.fft.fft(y.exp().permute(1, 2, 0).view(-1)),
            (x * 2).as_strided((3,), (5,), 1),
        )

    x = normal(2, 3, 4, device=device)
    got, wanted = compiled(outputs)(x), outputs(x)
    torch.testing.assert_close(got, wanted, check_stride=True)
    assert got[1].data_ptr() == got[0][1].data_ptr()
    assert got[2].data_ptr() == x.data_ptr() != got[3].data_ptr()


def test_a_permuted_output_can_be_changed_in_place(device):
    function = lambda x: x.T * 2  # noqa: E731
    fast = compiled(function)
    assert_matches_eager(
        lambda x: function(x).add_(1), normal(3, 4, device=device, grad=True), through=lambda x: fast(x).add_(1)
    )


def test_shapes_and_numbers_may_change(device):
    def function(x, scale, offset):
        y = torch.cat([x, x.sin()]).flatten()[1:]
        return (x @ x.T).tril(offset).mean(0) * scale, y.view(y.shape[0], 1) / x.shape[1] + torch.arange(
            x.shape[0], device=device
        )

    fast, passes = compiled(function, dynamic=True), 0
    for rows, columns, scale, offset in [(5, 7, 0.5, 2), (9, 4, 0.25, 3), (6, 11, -3.0, 4)]:
        report = assert_matches_eager(
            function, normal(rows, columns, device=device, grad=True), scale, offset, through=fast
        )
        assert not report.left
        passes += len(report.regions)
    assert passes == 2


def test_a_new_number_compiles_nothing(device):
    fast, x = compiled(lambda x, n: x * n, dynamic=True), normal(5, device=device)
    fast(x, 2)
    before = tensorc.cache_info().compilations
    torch.testing.assert_close([fast(x, n) for n in range(3, 6)], [x * n for n in range(3, 6)])
    assert tensorc.cache_info().compilations == before


def test_empty_tensors_and_rank_0(device):
    def function(x, s, on_cpu):
        return x.sum(0) * s, x.T @ x + s.softmax(0) * on_cpu, torch.cat([x, x]).tril(), s.sum(0).atan2(on_cpu), x.mean()

    assert_matches_eager(function, normal(0, 3, device=device, grad=True), normal(device=device, grad=True), normal())


def test_sizes_that_depend_on_data_are_left(device):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        report = assert_matches_eager(lambda x: (x[x * 2 > 0] + 1).sum() * x, normal(9, device=device))
    assert report.left["add"] == "a size depends on the data"


class Block(torch.nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm = torch.nn.LayerNorm(width)
        self.project = torch.nn.Linear(width, 3 * width)
        self.mlp = torch.nn.Sequential(
            torch.nn.Linear(width, 2 * width), torch.nn.GELU(), torch.nn.Linear(2 * width, width)
        )

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = (
            each.view(batch, length, self.heads, -1).transpose(1, 2) for each in self.project(self.norm(x)).chunk(3, -1)
        )
        scores = SCORE_MASKS["filled"](q @ k.transpose(-2, -1) / math.sqrt(width // self.heads))
        x = x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, width)
        return x + self.mlp(x)


def transformer(device):
    layers = torch.nn.Embedding(11, 16), Block(16, 2), Block(16, 2), torch.nn.LayerNorm(16), torch.nn.Linear(16, 11)
    return torch.nn.Sequential(*layers).to(device)


def train(model, run, batches):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), []
    for tokens in batches:
        optimizer.zero_grad()
        losses.append(F.cross_entropy(run(tokens[:, :-1]).transpose(1, 2), tokens[:, 1:]))
        losses[-1].backward()
        optimizer.step()
    return losses, [(each, each.grad) for each in model.parameters()]


def test_a_causal_transformer_trains(device):
    model, batches = transformer(device), (torch.randint(11, (8, 3, 1)) + torch.arange(13)).to(device) % 11
    twin = copy.deepcopy(model)
    with reporting() as report:
        got = train(model, compiled(model), batches)
    torch.testing.assert_close(got, train(twin, twin, batches), rtol=1e-3, atol=1e-4)
    assert got[0][-1] < got[0][0] / 2
    assert (list(report.left), report.regions[0]) == ([], 1)


@pytest.mark.parametrize("is_training", [True, False])
def test_convolutions_and_batch_norm(is_training, device):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU())
    twin = copy.deepcopy(model.to(device).train(is_training))
    x = normal(2, 3, 6, 6, device=device).to(memory_format=torch.channels_last).requires_grad_()
    assert "convolution" in assert_matches_eager(twin, x, through=compiled(model), tolerance=1e-3).left
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_autocast_and_no_grad(device):
    block, x = Block(16, 2).to(device), normal(3, 7, 16, device=device, grad=True)
    function = lambda x: block.mlp(block.norm(x)).softmax(-1)  # noqa: E731
    with torch.autocast(device, torch.bfloat16):
        assert not assert_matches_eager(function, x, tolerance=0.02).left
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            torch.testing.assert_close(compiled(function)(x), function(x))
