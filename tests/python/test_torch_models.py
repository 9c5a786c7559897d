"""Attention and losses as models spell them: they are right, and store no matrix of scores."""

import math

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, reporting, seeded, torch  # noqa: F401
from tensorc.torch import _ties
from tensorc.torch._region import Region

F = torch.nn.functional
BATCH, HEADS, WIDTH = 2, 4, 32
LEAST = torch.finfo(torch.bfloat16).min
MODELS = {}


def model(make_inputs):
    """`make_inputs` takes a length, and a function that makes a random tensor of a shape."""

    def register(formula):
        MODELS[formula.__name__] = formula, make_inputs
        return formula

    return register


def heads(n, random):
    return [random(BATCH, HEADS, n, WIDTH) for _ in "qkv"]


def with_one_for_each_head(n, random):
    return *heads(n, random), random(HEADS)


def with_padding(n, random):
    return *heads(n, random), torch.arange(n) < torch.tensor([[n], [2 * n // 3]])


def tokens(n, random):
    return random(BATCH, n, WIDTH), random(2 * n, WIDTH) / 4, torch.randint(2 * n, (BATCH, n))


def points(n, random):
    return random(2 * n, WIDTH) / 4, random(2 * n, WIDTH) / 4


def widened(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def future(q):
    return torch.ones(q.shape[-2], q.shape[-2], dtype=torch.bool, device=q.device).triu(1)


@model(lambda n, random: [random(BATCH, n, count * WIDTH) for count in (HEADS, 2, 2, 1)])
def rotary_with_shared_keys(q, k, v, angle):
    def rotated(x):
        turned = torch.cat((-x[..., WIDTH // 2 :], x[..., : WIDTH // 2]), -1)
        return x * angle.cos()[:, None] + turned * angle.sin()[:, None]

    def repeated(x):
        return x[:, :, None].expand(-1, -1, HEADS // 2, -1, -1).flatten(1, 2)

    q, k, v = (x.unflatten(2, (-1, WIDTH)).transpose(1, 2) for x in (q, k, v))
    scores = rotated(q) @ repeated(rotated(k)).mT / 6 + (future(q) * LEAST).to(q.dtype)
    return (widened(scores).softmax(-1).to(q.dtype) @ repeated(v)).transpose(1, 2).flatten(2)


@model(with_padding)
def additive_padding(q, k, v, is_token):
    return (q @ k.mT / 6 + (1 - is_token[:, None, None].to(q.dtype)) * LEAST).softmax(-1) @ v


@model(with_padding)
def rows_of_padding(q, k, v, is_token):
    is_hidden = ~(is_token[:, None, :, None] & is_token[:, None, None])
    return (q @ k.mT / 6).masked_fill(is_hidden, -math.inf).softmax(-1).masked_fill(is_hidden, 0) @ v


@model(lambda n, random: (*heads(n, random), random(32, HEADS)))
def buckets_of_distance(q, k, v, table):
    place = torch.arange(q.shape[2], device=q.device)
    bias = F.embedding((place - place[:, None]).clamp(-16, 15) + 16, table).permute(2, 0, 1)
    return (q @ k.mT / 6 + bias).softmax(-1) @ v


@model(with_one_for_each_head)
def alibi(q, k, v, slope):
    place = torch.arange(q.shape[2], device=q.device)
    scores = q @ k.mT / 6 + slope.abs()[:, None, None] * (place - place[:, None])
    return scores.masked_fill(future(q), -math.inf).softmax(-1) @ v


@model(lambda n, random: [random(BATCH, n, HEADS, WIDTH) for _ in "qkv"])
def heads_last(q, k, v):
    return torch.einsum("bijh,bjhd->bihd", torch.einsum("bihd,bjhd->bijh", q / 6, k).softmax(2), v)


@model(heads)
def maximum_with_its_place_unread(q, k, v):
    scores = q @ k.mT / 6
    weights = (scores - scores.max(-1, keepdim=True).values).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


@model(heads)
def maximum_with_a_gradient(q, k, v):
    scores = q @ k.mT / 6
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return weights @ v / weights.sum(-1, keepdim=True)


@model(heads)
def squared_rectifier(q, k, v):
    return (q @ k.mT / 6).relu().square().tril() @ v / q.shape[2]


@model(with_one_for_each_head)
def sinks(q, k, v, sink):
    scores = (q @ k.mT / 6).masked_fill(future(q), -math.inf)
    scores = torch.cat((scores, sink[:, None, None].expand(BATCH, -1, q.shape[2], 1)), -1)
    return (scores - scores.max(-1, keepdim=True).values).softmax(-1)[..., :-1] @ v


@model(heads)
def normalised_linear_attention(q, k, v):
    weights = ((F.elu(q) + 1) @ (F.elu(k) + 1).mT).tril()
    return weights / (weights.sum(-1, keepdim=True) + 1e-6) @ v


@model(lambda n, random: (*heads(n, random), random(2, BATCH, HEADS, n)))
def exponential_gates(q, k, v, gates):
    opening, forgetting = widened(gates)
    total = F.logsigmoid(forgetting).cumsum(-1)
    exponents = (total[..., None] - total[..., None, :]).masked_fill(future(q), -math.inf) + opening[..., None, :]
    peak = exponents.max(-1, keepdim=True).values
    weights = q @ k.mT / 6 * (exponents - peak).exp()
    return (weights / torch.maximum(weights.sum(-1, keepdim=True).abs(), (-peak).exp())).to(v.dtype) @ v


@model(tokens)
def next_token(h, w, y):
    return F.cross_entropy(widened(F.linear(h, w))[:, :-1].flatten(0, 1), y[:, 1:].flatten(), label_smoothing=0.1)


@model(tokens)
def entropy(h, w, y):
    logits = widened(F.linear(h, w))
    return logits.logsumexp(-1) - (logits.softmax(-1) * logits).sum(-1)


@model(lambda n, random: (*tokens(n, random)[:2], *tokens(n, random)[:2]))
def distillation(h, w, teacher_h, teacher_w):
    student, teacher = widened(F.linear(h, w)), widened(F.linear(teacher_h, teacher_w))
    terms = F.kl_div((student / 2).log_softmax(-1), (teacher / 2).softmax(-1), reduction="none")
    return terms.sum(-1).mean()


@model(points)
def pairs_without_themselves(x, y):
    both = F.normalize(torch.cat((x, y)))
    scores = widened(both @ both.T * 10)
    scores.fill_diagonal_(-math.inf)
    return F.cross_entropy(scores, torch.arange(len(both), device=x.device).roll(len(x)))


@model(points)
def gaussian_kernel(x, y):
    return (-torch.cdist(x, y).square() / 2).exp() @ y


@model(points)
def nearest_centre(x, y):
    return torch.cdist(x, y).argmin(1)


@on_each_device
@pytest.mark.parametrize("name", MODELS)
def test_values(name, device):
    formula, make_inputs = MODELS[name]
    inputs = make_inputs(301, normal)
    got = compiled(formula)(*(each.to(device) for each in inputs))
    wanted = formula(*(each.double() if each.is_floating_point() else each for each in inputs))
    torch.testing.assert_close(
        got.cpu(), wanted, rtol=1e-4, atol=1e-3 if name == "exponential_gates" else 1e-4, check_dtype=False
    )


@pytest.mark.parametrize(("target", "dtype"), [("cpu", torch.float32), ("sm_90", torch.bfloat16)], ids=["cpu", "sm_90"])
@pytest.mark.parametrize("name", MODELS)
def test_no_matrix_is_stored(name, target, dtype, monkeypatch):
    plans = []
    monkeypatch.setattr(
        Region,
        "_log_plan",
        lambda _, function, inputs: plans.append(function.source(*inputs, target=target, stage="plan")),
    )
    formula, make_inputs = MODELS[name]
    length = 2048
    with reporting() as report:
        compiled(formula)(*make_inputs(length, lambda *shape: normal(*shape, dtype=dtype)))
    assert (report.regions, report.left) == ([1], {})
    (plan,) = plans
    # Each of the matrices has at least this many elements.
    assert int(plan.split()[1]) < 4 * length**2 * dtype.itemsize / 2


TRAINED = [name for name in MODELS if name != "nearest_centre"]


def trainable(inputs, convert=lambda x: x):
    return [convert(each).detach().requires_grad_() if each.is_floating_point() else convert(each) for each in inputs]


def gradients_of(function, inputs):
    result = function(*inputs)
    cotangent = torch.linspace(-1, 2, result.numel()).sin().reshape(result.shape).to(result)
    return torch.autograd.grad(result, [each for each in inputs if each.requires_grad], cotangent)


@on_each_device
@pytest.mark.parametrize("name", TRAINED)
def test_gradients(name, device, monkeypatch):
    monkeypatch.setattr(_ties, "_LEAST_ELEMENTS", 0)
    formula, make_inputs = MODELS[name]
    inputs = make_inputs(301, normal)
    got = gradients_of(compiled(formula), trainable(inputs, lambda x: x.to(device)))
    wanted = gradients_of(formula, trainable(inputs, lambda x: x.double() if x.is_floating_point() else x))
    for one, other in zip(got, wanted, strict=True):
        assert (one.cpu() - other).norm() <= 1e-3 * other.norm()


@pytest.mark.parametrize("name", TRAINED)
def test_no_matrix_is_saved(name):
    (formula, make_inputs), length, sizes = MODELS[name], 1024, []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()), lambda _: None):
        compiled(formula)(*trainable(make_inputs(length, normal)))
    assert max(sizes) < length**2


@on_each_device
@pytest.mark.parametrize("p", [0, 1, 2, 3, math.inf])
@pytest.mark.parametrize("rows", [3, 40])
def test_distances(p, rows, device):
    x, y = normal(2, 1, rows, 5, device=device, grad=True), normal(3, 7, 5, device=device, grad=True)
    left = assert_matches_eager(lambda x, y: torch.cdist(x, y, p), x, y).left
    assert not {"_cdist_forward", "_euclidean_dist"} & set(left)


@on_each_device
@pytest.mark.parametrize("shape", [(4, 4), (7, 3), (3, 7), (3, 3, 3)])
def test_filling_a_diagonal(shape, device):
    def fill(x, y):
        return (x * 2).fill_diagonal_(5), (x * 3).fill_diagonal_(1, wrap=True), y.fill_diagonal_(-1) + 1

    assert_matches_eager(fill, normal(*shape, device=device, grad=True), normal(*shape, device=device))


@on_each_device
def test_logsumexp_of_what_is_not_finite_or_not_there(device):
    def function(x):
        return (
            x.logsumexp(1),
            x.logsumexp((0, 1), True),
            x[:, :0].logsumexp(1),
            x[0, 0].logsumexp(0),
            (x > 0).long().logsumexp(0),
        )

    rows = [[1, 2], [-math.inf, -math.inf], [math.inf, 3], [-math.inf, 4], [math.nan, math.inf]]
    assert_matches_eager(function, torch.tensor(rows, device=device))
