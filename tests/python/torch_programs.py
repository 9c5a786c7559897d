"""Random PyTorch programs, as source text, with their inputs."""

import math
import random
import warnings
from typing import NamedTuple

from compiled import torch

# In these, a, b and c are earlier values, d is an axis, and k is a small integer. `i` is an input of small integers.
ELEMENTWISE = """
    {a} + {b}; {a} - {b}; {a} * {b}; {a} / {b}; {a} * {a} + {a}; {a} * 0.3; {a} / 7; 1 - {a}; -{a}; {a} ** 2; {a}.abs()
    {a}.abs().sqrt(); {a}.tanh(); {a}.sigmoid(); {a}.clamp(max=8).exp(); {a}.abs().log1p(); F.gelu({a}); F.silu({a})
    F.softplus({a}); torch.addcmul({a}, {b}, {c}); torch.lerp({a}, {b}, 0.25); {a} * {b}.flatten()[0]
"""
CHOICES = """
    ({a} * {b} + {c}).amax({d}); ({a} * 0.3 - {b}).min(); ({a} * {a} + {a}).norm(inf, {d}); ({a} * {b} - {c}).relu()
    {a}.relu(); {a}.clamp(-1, 0.5); torch.maximum({a}, {b}); torch.minimum({a}, {b}); torch.where({a} > {b}, {c}, 0.5)
    {a}.amax({d}); {a}.amin({d}, keepdim=True); {a}.max(); {a}.min(); {a}.max({d}).values; {a}.norm(inf, {d})
    {a} - {a}.amax({d}, keepdim=True); {b} * ({a} == {a}.amax({d}, keepdim=True)); {b} + {a}.argmax({d}, keepdim=True)
    F.leaky_relu({a}); F.hardtanh({a}); {a}.sign() * {b}; {a}.clamp(min={b}); {a}.sort({d}, stable=True).values
    F.max_pool1d({a}, 3, 1, 1); F.adaptive_max_pool1d({a}, 2)
"""
REDUCTIONS = """
    {a}.sum({d}); {a}.sum(); {a}.mean({d}, keepdim=True); {a}.cumsum({d}); {a}.softmax({d}); {a}.log_softmax({d})
    {a}.logsumexp({d}); {a}.var({d}); {a}.std({d}, keepdim=True); {a}.std()
    {a} - torch.var_mean({a}, {d}, keepdim=True)[1]; {a}.norm(2, {d}); {a}.norm(1); F.normalize({a}, dim={d}, eps=1e-3)
    F.layer_norm({a}, {a}.shape[-1:]); F.rms_norm({a}, {a}.shape[-1:], eps=1e-5); F.group_norm({a}, 1)
    F.batch_norm({a}, None, None, training=True)
"""
PRODUCTS = """
    (x - u @ w) @ v; (u @ w) @ {a}; (u @ w).tril() @ w.mT; ({a} @ {b}.mT).tril().amax(-1); ({a} @ {b}).diagonal().max()
    {a} @ {b}; {a} @ {b}.mT; {a}.mT @ {b}; {a} @ {a}.mT; {a} @ {b} @ {c}; ({a} @ {b}.mT) @ {c}; ({a} + {b}) @ {c}
    (x - u @ w) @ {a}; F.linear({a}, {b}, {c}[0]); ({a}[:, :, None] * {b}).sum(1); ({a} @ {b}.mT).tril() @ {c}
    ({a} @ {b}.mT * 0.25 + minus_infinity({a}, {k})).softmax(-1) @ {c}; ({a} @ {b}.mT) * lower({a}, {k})
    torch.linalg.solve_triangular({a}.tanh() / {a}.shape[0], {b}, upper=False, unitriangular=True)
    torch.linalg.cholesky({a}.tanh() @ {a}.tanh().mT + {a}.shape[1] * identity({a}))
    torch.linalg.solve({a}.tanh() / {a}.shape[0] + 2 * identity({a}), {b})
    torch.linalg.inv({a}.tanh() / {a}.shape[0] + 2 * identity({a})) @ {b}
    {b} + torch.logdet({a}.tanh() @ {a}.tanh().mT / {a}.shape[1] + identity({a}))
"""
STRUCTURE = """
    {a}.tril({k}); {a}.triu({k}); {a} * lower({a}, {k}); {a} + minus_infinity({a}, {k}); {a}.diagonal()
    {a}.diag_embed(); {a}.masked_fill(lower({a}, {k}) == 0, 0.5); ({a} + minus_infinity({a}, 1)).softmax(-1); {a}[{k}]
    {a}.mT; {a}.flip({d}); F.pad({a}[..., 1:], (0, 1)); torch.cat([{a}[1:], {b}[:1]]); {a}.roll({k}, {d}); {a}[i - 1]
    F.embedding(i, {a}); {a} / {a}.tril(-1).sum(-1, keepdim=True); {a} * (i.sum() // (i[0] + 1))
    {a}.index_add({d}, i, {b}.index_select({d}, i.flip(0))); {a}.index_put((i - 1, i), {b}[i, i - 1], accumulate=True)
    {a}.scatter_add(0, i[:, None].expand(-1, {a}.shape[1]), {b}[i]); {a}[i[:, None], i - 1]
    {a}.index_fill({d}, i, 0.5); F.avg_pool1d({a}, 3, 1, 1); F.conv1d({a}, {b}[:, None, :3], padding=1, groups=len({a}))
"""
FAULTS = """
    {a}[i + {a}.shape[0] - 1]; {a}.index_select({d}, i - 1); {a} * (7 // i).sum(); {a} + (i % (i - 1)).sum()
    {a} @ {b}.long(); torch.linalg.cholesky(identity({a}) * (i[0] - 0.5) + {a}.tanh() / 1000)
    {a}.masked_fill({a} > 0, -1e9); {a} + i.byte().clamp(0, 300).sum(); {a} + (i ** {k}).sum()
"""
_WEIGHTS = {ELEMENTWISE: 5, CHOICES: 5, REDUCTIONS: 4, PRODUCTS: 9, STRUCTURE: 4, FAULTS: 0.15}


def lower(like, k):
    return torch.ones(len(like), len(like), dtype=like.dtype, device=like.device).tril(k)


def minus_infinity(like, k):
    return torch.full((len(like), len(like)), -math.inf, dtype=like.dtype, device=like.device).triu(max(k, 1))


def identity(like):
    return torch.eye(len(like), dtype=like.dtype, device=like.device)


_NAMES = {"torch": torch, "F": torch.nn.functional, "inf": math.inf}
_NAMES |= {each.__name__: each for each in (lower, minus_infinity, identity)}


class Program(NamedTuple):
    source: str
    inputs: dict
    autocast: object
    """The type, if it runs under autocast."""
    may_skip_nan: bool
    """Whether it has products as well as zeros by structure."""
    description: str

    def function(self):
        names = dict(_NAMES)
        exec(self.source, names)
        return names["program"]


def _with_specials(x):
    specials = torch.tensor([math.nan, math.inf, -math.inf], dtype=x.dtype)
    return x.put(torch.randint(x.numel(), (2,)), specials[torch.randint(3, (2,))])


def _at_scale(power):
    """As a power of the type's largest number."""
    return lambda x, dtype: x * min(torch.finfo(dtype).max, 1e100) ** power


_DATA = {
    "normal": lambda x, dtype: x,
    "ties": lambda x, dtype: x.mul(1.5).round() / 2,
    "large ties": lambda x, dtype: x.mul(1.5).round() * (0.1 / torch.finfo(dtype).eps) ** 0.5 // 1,
    "constant": lambda x, dtype: x * 0 + x.flatten()[0] * 10,
    "offset": lambda x, dtype: x + min(0.05 / torch.finfo(dtype).eps, 1e4),
    "specials": lambda x, dtype: _with_specials(x),
    "vast": _at_scale(0.45),
    "vaster": _at_scale(0.6),
    "tiny": _at_scale(-0.55),
}


def _inputs(choose, dtype):
    """x is nearly u @ w, so that differences cancel."""
    n, k = choose.choice([(5, 3), (8, 2), (17, 4), (33, 16), (130, 4), (160, 40), (384, 2)])
    shapes = {"x": (n, n), "y": (n, n), "u": (n, k), "w": (k, n), "v": (n,)}
    kinds = choose.sample(list(_DATA), 2) + ["normal"] * choose.choice([0, 1, 3])
    kinds = {name: choose.choice(kinds) for name in shapes}
    inputs = {name: _DATA[kind](torch.randn(shapes[name]).double(), dtype).to(dtype) for name, kind in kinds.items()}
    if choose.random() < 0.4:
        kinds["x"] = "u @ w and a little"
        inputs["x"] = inputs["u"] @ inputs["w"] + torch.eye(n, dtype=dtype)
    if choose.random() < 0.3:
        inputs["y"] = inputs["y"].T
    return {**inputs, "i": torch.randint(3, (n,))}, f"n={n}, k={k}, {kinds}"


def _expression(choose, family, values):
    template = choose.choice([each.strip() for each in family.strip().replace("\n", ";").split(";")])
    names = [name for name, each in values.items() if name != "i" and (each.ndim == 2 or family is not FAULTS)]
    recent = [1 + 3 * name.startswith("t") + 8 * (name == names[-1] != "v") for name in names]
    operands = dict(zip("abc", choose.choices(names, recent, k=3), strict=True))
    return template.format(**operands, d=choose.choice([0, -1]), k=choose.randint(-1, 1))


def _evaluated(expression, values, autocast):
    """None if PyTorch refuses it."""
    try:
        with warnings.catch_warnings(), torch.autocast("cpu", autocast, enabled=autocast is not None):
            warnings.simplefilter("error", UserWarning)
            return eval(expression, {**_NAMES, **values})
    except (RuntimeError, IndexError, ValueError, TypeError, UserWarning):
        return None


def random_program(seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    dtype = choose.choice([torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64])
    autocast = choose.choice([None, None, None, torch.bfloat16, torch.float16]) if dtype == torch.float32 else None
    inputs, description = _inputs(choose, autocast or dtype)
    inputs = {name: each.to(dtype) if each.is_floating_point() else each for name, each in inputs.items()}
    values, lines, families, length = dict(inputs), [], set(), choose.randint(1, 7)
    while len(lines) < length:
        family = choose.choices(list(_WEIGHTS), list(_WEIGHTS.values()))[0]
        expression = _expression(choose, family, values)
        if "None]" in expression and len(inputs["x"]) > 200:  # Eager PyTorch would store a cube.
            continue
        value = _evaluated(expression, values, autocast)
        if value is None and family is FAULTS:
            length = 0
        elif value is None or not 0 < value.numel() <= values["x"].numel() or value.ndim > 2:
            continue
        values[f"t{len(lines)}"] = value
        lines.append(f"t{len(lines)} = {expression}")
        families.add(family)
    results = [f"t{n}" for n in range(len(lines)) if " ".join(lines).count(f"t{n}") == 1 or choose.random() < 0.1]
    source = "\n    ".join([f"def program({', '.join(inputs)}):", *lines, f"return [{', '.join(results)}]"])
    has_zeros = STRUCTURE in families or any(
        word in source for word in ("tril", "lower", "minus", "linalg", "diagonal", "[0]")
    )
    description = f"seed {seed}: {dtype}, autocast {autocast}, {description}\n{source}"
    return Program(source, inputs, autocast, PRODUCTS in families and has_zeros, description)
