"""`scaled_dot_product_attention` joins its region where that is faster, and gives what the library gives."""

import pytest
from compiled import assert_matches_eager, compiled, normal, reporting, seeded, torch  # noqa: F401

attend = torch.nn.functional.scaled_dot_product_attention


def heads(length, count=4, **settings):
    return normal(2, length, count, 8, **settings).transpose(1, 2).requires_grad_()


def hiding_a_whole_row(q, k, v):
    return attend(q, k, v, (q.detach() @ k.detach().mT > 0) & (torch.arange(q.shape[2]) != 3)[:, None])


CALLS = {
    "plain": attend,
    "causal": lambda q, k, v: attend(q, k, v, is_causal=True, scale=0.2),
    "named": lambda q, k, v: attend(value=v, query=q, key=k, dropout_p=0.0),
    "bias": lambda q, k, v: attend(q, k, v, q[..., :1] * k[..., :1].mT),
    "hidden row": hiding_a_whole_row,
    "shared keys": lambda q, k, v: attend(q, k[:, :2], v[:, :2], enable_gqa=True),
    "no batch": lambda q, k, v: attend(q[0, 0], k[0, 0], v[0, 0, :, :5]),
    "viewed": lambda q, k, v: attend(q, k, v).transpose(1, 2).view(2, -1, 32),
}


@pytest.mark.parametrize("lengths", [(9, 9), (5, 70), (70, 5), (1, 33)], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_attention_is_part_of_a_region(name, lengths):
    queries, keys = lengths
    report = assert_matches_eager(CALLS[name], heads(queries), heads(keys), heads(keys))
    assert not report.left


def test_the_result_lies_as_the_library_lays_it():
    inputs = heads(9), heads(9), heads(9)
    assert compiled(attend)(*inputs).stride() == attend(*inputs).stride()


@pytest.mark.parametrize(("dtype", "dynamic"), [(torch.bfloat16, False), (torch.float32, True)])
def test_the_library_keeps_narrow_types_and_changing_heads(dtype, dynamic):
    with reporting() as report:
        compiled(attend, dynamic=dynamic)(*(heads(9, dtype=dtype) for _ in "qkv"))
    assert any("attention" in name for name in report.left)


def with_changing_length(length):
    inputs = [heads(length) for _ in "qkv"]
    for each in inputs:
        torch._dynamo.maybe_mark_dynamic(each, 2)
    return inputs


@pytest.mark.parametrize("name", ["causal", "bias", "shared keys"])
def test_one_graph_takes_attention_of_changing_lengths(name):
    function = compiled(CALLS[name])
    for length in 70, 33, 2, 129:
        inputs = with_changing_length(length)
        with reporting() as report:
            got = function(*inputs)
            slopes = torch.autograd.grad(got.square().sum(), inputs)
        wanted = CALLS[name](*inputs)
        wanted_slopes = torch.autograd.grad(wanted.square().sum(), inputs)
        torch.testing.assert_close((got, slopes), (wanted, wanted_slopes), rtol=1e-3, atol=1e-3)
        assert report.regions == ([1, 1] if length == 70 else [])
        assert not report.left


@pytest.mark.parametrize("first", [5, 70])
def test_changing_lengths_never_save_the_scores(first):
    function, saved = compiled(attend), []
    function(*with_changing_length(first))
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.numel()) or each, lambda each: each):
        function(*with_changing_length(300))
    assert max(saved) < 300 * 300
