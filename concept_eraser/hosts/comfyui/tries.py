"""One run of a ComfyUI sampler as a `Batch`, and the batch that is put together from several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ...edits.redrawing import Kept
from .decoding import decode_unseen
from .running import running

NO_VAE = "No VAE for this model was found in the workflow."
Callback = Callable[[int, Any, Any, int], None] | None
"""A sampler's: it gets the step, the denoised estimate, the latents, and the number of steps."""


def vae_for(noise: Any) -> Any:
    """The running node's, if it can decode such latents."""
    vae = running().vae
    plain = isinstance(noise, Tensor) and not noise.is_nested and noise.ndim >= 4
    suits = plain and getattr(vae, "latent_channels", None) == noise.shape[1]
    return vae if suits and not is_for_sound(vae) else None


def is_for_sound(vae: Any) -> bool:
    return getattr(vae, "latent_dim", 2) == 1 or getattr(vae, "extra_1d_channel", None) is not None


def starting_pictures(latent: Any) -> list[Tensor]:
    """What img2img starts from. An empty latent gives none."""
    return list(decode_unseen(running().vae, latent)) if vae_for(latent) and latent.any() else []


class Sampled:
    """A sampler that leaves noise for the next one is judged by its last denoised estimate."""

    gates: Tensor
    untold: Sequence[Any] = ()
    """Under house rules, what the user's own erasers found in this try."""

    def __init__(
        self, sample: Callable[[Callback], Tensor], callback: Callback, guider: Any, finished: bool
    ) -> None:
        self.step: tuple[Any, ...] = ()
        """What the callback was last told."""

        def noting(*step: Any) -> None:
            self.step = step
            if callback:
                callback(*step)

        self.samples, self._model, self._finished = sample(noting), guider.model_patcher, finished

    def pictures(self, rows: Sequence[int]) -> Sequence[Tensor]:
        latents, whole = self.samples, len(rows) == len(self.samples)
        if not self._finished and self.step:
            latents = self._model.model.process_latent_out(self.step[1].float())
        own = latents if whole else latents[list(rows)]
        return list(decode_unseen(running().vae, own, hand_on=whole and self._finished))


def put_together(kept: Sequence[Kept[Sampled]], callback: Callback, tries: int) -> Tensor:
    """Each picture's latents, from the try that was kept for it."""
    batches = [one.batch for one in kept]
    if tries == 1:
        return batches[0].samples
    if callback and all(batch.step for batch in batches):
        # SamplerCustom gives out the estimate that it heard last.
        step, _, x, steps = batches[0].step
        callback(step, torch.stack([b.step[1][row] for row, b in enumerate(batches)]), x, steps)
    return torch.stack([batch.samples[row] for row, batch in enumerate(batches)])
