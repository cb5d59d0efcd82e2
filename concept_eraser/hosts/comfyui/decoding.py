"""Decodes latents to look at them, and hands the pictures on so that nothing is decoded twice."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, NamedTuple

import comfy.sd
import nodes
import torch
from torch import Tensor

from .running import running


class _Decoded(NamedTuple):
    vae: Callable[[], Any]
    latents: Tensor
    pictures: Tensor


_last: list[_Decoded] = []
_unseen: list[None] = []


def decode_unseen(vae: Any, latents: Tensor, hand_on: bool = False) -> Tensor:
    """[N, H, W, 3], or [N, frames, H, W, 3], for a look. House rules do not screen them.

    With `hand_on`, the next decode of these very latents gets the same pictures at no cost.
    """
    if tiles := running().tiles:
        with _nobody_sees():
            frames: Tensor = nodes.VAEDecodeTiled().decode(vae, {"samples": latents}, *tiles)[0]
        return frames.unflatten(0, (len(latents), -1))
    if hand_on:
        reuse_decodes()
    with _nobody_sees():
        pictures: Tensor = vae.decode(latents)
    if hand_on:
        _last[:] = [_Decoded(weakref.ref(vae), latents.clone(), pictures)]
    return pictures


def is_unseen() -> bool:
    return bool(_unseen)


@contextmanager
def _nobody_sees() -> Iterator[None]:
    _unseen.append(None)
    try:
        yield
    finally:
        _unseen.pop()


def reuse_decodes() -> None:
    """Wrap the VAE's method, once. What it returns stays the same."""
    decode = comfy.sd.VAE.decode
    if getattr(decode, __name__, False):
        return

    @wraps(decode)
    def decoding(self: Any, samples_in: Any, *more: Any, **options: Any) -> Any:
        last = _last.pop() if _last else None
        if (
            last
            and last.vae() is self
            and not (more or options)
            and _same(last.latents, samples_in)
        ):
            return last.pictures
        return decode(self, samples_in, *more, **options)

    setattr(decoding, __name__, True)
    comfy.sd.VAE.decode = decoding


def _same(decoded: Tensor, given: Any) -> bool:
    """The sampler's node moves its latents to another device."""
    is_like = isinstance(given, Tensor) and given.shape == decoded.shape
    return is_like and given.dtype == decoded.dtype and torch.equal(given, decoded.to(given.device))
