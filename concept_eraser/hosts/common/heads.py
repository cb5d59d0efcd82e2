"""Reads the heads of a cross-attention layer, in any host's copy of the UNet."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...models.protocol import Heads


@torch.no_grad()
def heads_of(attention: Any, queries: Tensor) -> Heads:
    """Its parts are called and not read, so that LoRAs and offloaded weights count."""

    def matrix(linear: Any) -> Tensor:
        """[inputs, outputs], without the bias."""
        inputs = torch.eye(linear.in_features + 1, linear.in_features).to(queries)
        outputs = linear(inputs[None])[0].float().cpu()
        return outputs[:-1] - outputs[-1]

    query = attention.to_q(queries[None])[0].float().cpu().mean(0).view(attention.heads, -1)
    keys, values = (matrix(m).T.unflatten(0, query.shape) for m in (attention.to_k, attention.to_v))
    out = matrix(attention.to_out[0]).unflatten(0, query.shape)
    # R of the output's QR keeps every length, in as many dimensions as the head has.
    lengths = torch.linalg.qr(out.mT, mode="r").R
    return Heads((query[:, None] @ keys)[:, 0] / query.shape[1] ** 0.5, lengths @ values)
