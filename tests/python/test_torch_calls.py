"""A call on plain tensors is remembered. The next must notice all that makes it another call."""

import pytest
import tensorc
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401


@on_each_device
def test_each_call_has_its_own_layouts_and_numbers(device):
    function = tensorc.compile("A * s + B * n")
    wide = normal(6, 12, device=device)
    tensors = [wide[:, :6], wide[:, 1:7], wide[:, ::2], wide[:, :6].T, wide[:1, :6], wide[:, :6].double()]
    for _ in range(2):
        for a in tensors:
            for scale, count in ((0.5, 3), (-2.0, 3), (0.5, 4), (2, 0.25), (1.0, 2**70)):
                if count > 2**64:
                    with pytest.raises(tensorc.Error):
                        function(a, scale, a, count)
                else:
                    torch.testing.assert_close(function(a, scale, a, count), a * scale + a * count)


@on_each_device
def test_a_tensor_that_is_not_plain_is_noticed(device):
    double = tensorc.compile("A * 2")
    x = normal(8, device=device, dtype=torch.complex64)
    for tensor in (x, x.conj(), x.imag, x.conj().imag):
        for _ in range(2):
            torch.testing.assert_close(double(tensor), tensor * 2)

    leaf = normal(8, device=device, grad=True)
    with torch.no_grad():
        assert not double(leaf).requires_grad
    assert double(leaf).requires_grad
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(leaf.detach(), torch.ones_like(leaf))
        assert torch.autograd.forward_ad.unpack_dual(double(dual)).tangent.tolist() == [2] * 8

    shrunk = normal(8, device=device)
    shrunk.untyped_storage().resize_(16)
    with pytest.raises(tensorc.Error, match="16 of the 32 bytes"):
        double(shrunk)


@on_each_device
@pytest.mark.parametrize("side", [4, 64])
@pytest.mark.parametrize("is_plain", [True, False])
def test_a_region_gives_the_strides_of_eager_pytorch(side, is_plain, device):
    def formula(x):
        return x.permute(2, 0, 1).sin(), x.cos()

    pairs = normal(side, side + 1, side + 2, device=device, dtype=torch.complex64)
    x = pairs if is_plain else pairs.conj()
    function = compiled(formula)
    for _ in range(2):
        torch.testing.assert_close(function(x), formula(x), check_stride=True)


@on_each_device
def test_a_region_with_many_tensors(device):
    tensors = [normal(3, n + 1, device=device, grad=True) for n in range(80)]
    assert_matches_eager(lambda *xs: [x * xs[0] for x in xs], *tensors)
