"""Attention and norms for training. The fast kernels' forward derivatives are missing or wrong."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn import functional

MAX_SCORES = 2**24
"""Queries are taken in slices once their scores would pass this many."""


def differentiable_norm(norm: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """On CUDA, a half-precision norm gives its tangent in fp32, which the next layer refuses.

    Backward gets a copy, since transformers go on to add to `x` in place.
    """
    x = x.clone() if x.requires_grad else x
    return norm(x) if unpack_dual(x).tangent is None else norm(x.float()).to(x.dtype)


def differentiable_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """All are [rows, heads, tokens, width]."""
    if all(unpack_dual(t).tangent is None for t in (q, k, v)):
        return functional.scaled_dot_product_attention(q, k, v)
    # In fp32, since SD2's scores overflow half precision.
    keys, values = k.float().mT * q.shape[-1] ** -0.5, v.float()
    slices = q.split(max(1, MAX_SCORES // k.shape[:-1].numel()), dim=2)
    return torch.cat([(part.float() @ keys).softmax(-1) @ values for part in slices], 2).to(q.dtype)
