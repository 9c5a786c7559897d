"""Moves a model's misaligned parameters once, so that no call has to copy them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from tensorc._frameworks.torch import is_misaligned

_OWNERS_OF_A_PRIVATE_STORAGE = 2
"""Its tensor, and the object through which Python sees it."""


def align_parameters(inputs: Sequence[Any]) -> None:
    """One that shares its memory with anything stays, so nobody can tell."""
    for each in inputs:
        if type(each) is not torch.nn.Parameter or each.layout != torch.strided or not is_misaligned(each):
            continue
        storage = each.untyped_storage()
        if torch._C._storage_Use_Count(storage._cdata) == _OWNERS_OF_A_PRIVATE_STORAGE and not storage.is_shared():
            with unset_fake_temporarily():
                each.data = each.new_empty(0).set_(storage.clone(), each.storage_offset(), each.shape, each.stride())
