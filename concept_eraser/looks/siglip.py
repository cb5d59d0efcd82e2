"""SigLIP's two networks (Zhai et al. 2023), as plain functions of their published weights.

A file must score the same in every host. Automatic1111's transformers is older than SigLIP, and
ComfyUI's own SigLIP has no pooling head, so neither can be borrowed.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

SIDE, PATCH, WIDTH = 224, 16, 768
VISION, TEXT = "vision_model.", "text_model."
"""What the names of each network's weights begin with."""
_LAYERS, _HEADS = 12, 12
_TEXT_LENGTH, _END = 64, 1
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")

Weights = Mapping[str, Tensor]
"""One network's, without the beginning of their names.

They stay on the CPU, and each visits the device only while it is used, so a look takes almost none
of the memory that the diffusion model needs.
"""


def picture_layers(weights: Weights, pixels: Tensor) -> Iterator[Tensor]:
    """The tokens after each layer, [N, 196, 768], for [N, 3, 224, 224] in -1..1."""
    patches = functional.unfold(pixels, PATCH, stride=PATCH).mT
    return _layers(weights, _linear(weights, "embeddings.patch_embedding", patches))


def pool(weights: Weights, tokens: Tensor, regions: Tensor) -> Tensor:
    """The last layer's tokens as one vector for each of the masks [regions, 196]."""
    tokens = _norm(weights, "post_layernorm", tokens)
    probe, matrix, bias = (
        weights[f"head.{name}"].to(tokens.device)
        for name in ("probe", "attention.in_proj_weight", "attention.in_proj_bias")
    )
    inputs = probe.expand(len(tokens), len(regions), -1), tokens, tokens
    parts = map(functional.linear, inputs, matrix.chunk(3), bias.chunk(3))
    x = _linear(weights, "head.attention.out_proj", _attention(list(parts), regions))
    return x + _mlp(weights, "head.mlp", _norm(weights, "head.layernorm", x))


def embed_text(weights: Weights, ids: Tensor, device: torch.device) -> Tensor:
    """One vector for each row of `tokenize`'s ids, in the space that `pool` gives."""
    *_, tokens = _layers(weights, weights["embeddings.token_embedding.weight"][ids].to(device))
    return _linear(weights, "head", _norm(weights, "final_layer_norm", tokens)[:, -1])


def tokenize(vocabulary: Path, texts: Sequence[str]) -> Tensor:
    """[N, 64] ids. The network was trained on lower case without punctuation."""
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_proto=vocabulary.read_bytes())
    plain = (" ".join(_PUNCTUATION.sub("", text.lower()).split()) for text in texts)
    rows = (pieces.encode(text)[: _TEXT_LENGTH - 1] for text in plain)
    return torch.tensor([ids + [_END] * (_TEXT_LENGTH - len(ids)) for ids in rows])


def _layers(weights: Weights, embedded: Tensor) -> Iterator[Tensor]:
    x = embedded + weights["embeddings.position_embedding.weight"].to(embedded.device)
    for number in range(_LAYERS):
        layer = f"encoder.layers.{number}"
        normed = _norm(weights, f"{layer}.layer_norm1", x)
        parts = [_linear(weights, f"{layer}.self_attn.{part}_proj", normed) for part in "qkv"]
        x = x + _linear(weights, f"{layer}.self_attn.out_proj", _attention(parts))
        x = x + _mlp(weights, f"{layer}.mlp", _norm(weights, f"{layer}.layer_norm2", x))
        yield x


def _attention(parts: Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
    queries, keys, values = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
    attended = functional.scaled_dot_product_attention(queries, keys, values, mask)
    return attended.transpose(1, 2).flatten(2)


def _mlp(weights: Weights, name: str, x: Tensor) -> Tensor:
    hidden = functional.gelu(_linear(weights, f"{name}.fc1", x), approximate="tanh")
    return _linear(weights, f"{name}.fc2", hidden)


def _linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    weight, bias = (weights[f"{name}.{part}"].to(x.device) for part in ("weight", "bias"))
    return functional.linear(x, weight.flatten(1), bias)


def _norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    weight, bias = (weights[f"{name}.{part}"].to(x.device) for part in ("weight", "bias"))
    return functional.layer_norm(x, weight.shape, weight, bias, eps=1e-6)
