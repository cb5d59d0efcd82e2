"""A copy of a network that shares its weights, and through which derivatives can be taken.

It has none of the host's hooks, replaced methods or attention kernels.
"""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ....errors import EraserError
from ..attention import differentiable_attention


def replica(module: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """Large weights stay where and as they are stored, and are converted as they are used."""
    if getattr(module, "forge_online_loras", None):
        raise EraserError(
            "A sieve cannot be trained with LoRAs that are applied on the fly. Set Diffusion in "
            "Low Bits to Automatic, or fit a gated eraser."
        )
    other = copy.copy(module)
    fields, large = vars(other), _is_linear(module) or isinstance(module, nn.Conv2d)
    fields |= {name: value for name, value in vars(nn.Module()).items() if "hook" in name}
    fields |= {name: False for name in ("checkpoint", "use_checkpoint") if name in fields}
    fields["_modules"] = {
        name: None if child is None else replica(child, device, dtype)
        for name, child in module._modules.items()
    }
    for kind in ("_parameters", "_buffers"):
        fields[kind] = {
            name: None if tensor is None else _shared(tensor).to(tensor.device if large else device)
            for name, tensor in fields[kind].items()
        }
    fields.pop("forward", None)
    if large:
        fields["forward"] = partial(_converted, other, dtype)
    elif isinstance(module, (nn.LayerNorm, nn.GroupNorm)):
        fields["forward"] = partial(_norm, other)
    elif type(module).__name__.endswith("CrossAttention"):
        fields["forward"] = partial(_attention, other)
    return other


class ForwardDerivatives(TorchFunctionMode):
    """Gives torch's own attention a forward derivative, for networks that call it directly."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.scaled_dot_product_attention:
            return differentiable_attention(
                *(args[:3] or map(kwargs.get, ("query", "key", "value")))
            )
        return func(*args, **kwargs)


def _is_linear(module: Any) -> bool:
    """Forge's are not torch's. A LoRA's wrapper around one has a width too, but children."""
    return hasattr(module, "in_features") and not module._modules


def _shared(tensor: Tensor) -> Tensor:
    """The same memory as an ordinary tensor, even if it was loaded in inference mode."""
    layout = tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(*layout)


def _converted(layer: Any, dtype: torch.dtype, x: Tensor) -> Tensor:
    x = x.to(dtype)
    weight, bias = layer.weight.to(x), None if layer.bias is None else layer.bias.to(x)
    if (scale := getattr(layer, "scale_weight", None)) is not None:
        weight = weight * scale.to(x)
    apply = functional.linear if _is_linear(layer) else layer._conv_forward
    return apply(x, weight, bias)


def _norm(layer: Any, x: Tensor) -> Tensor:
    """In fp32, and of a copy, since some hosts go on to add to `x` in place."""
    own = x.to(torch.float32, copy=True)
    weight, bias = (None if t is None else t.float() for t in (layer.weight, layer.bias))
    if isinstance(layer, nn.GroupNorm):
        return functional.group_norm(own, layer.num_groups, weight, bias, layer.eps).to(x.dtype)
    return functional.layer_norm(own, layer.normalized_shape, weight, bias, layer.eps).to(x.dtype)


def _attention(layer: Any, x: Tensor, context: Tensor | None = None, **_: Any) -> Tensor:
    context = x if context is None else context
    parts = layer.to_q(x), layer.to_k(context), layer.to_v(context)
    heads = (part.unflatten(-1, (layer.heads, -1)).transpose(1, 2) for part in parts)
    return layer.to_out(differentiable_attention(*heads).transpose(1, 2).flatten(2))
