"""Noise schedules, with the very steps that a fit takes in ComfyUI."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

_LEAST_SIGNAL = 4.8973451890853435e-08
"""What hosts put in place of a schedule's last signal, if that is 0."""


class Schedule(ABC):
    """How a model mixes noise with a picture. A `sigma` tensor has one entry for each row."""

    table: Tensor
    """The sigma of each training step, rising."""

    def sigmas(self, steps: int) -> list[float]:
        stride = len(self.table) / steps
        return [*(float(self.table[-1 - int(step * stride)]) for step in range(steps)), 0.0]

    @abstractmethod
    def noise_level(self, sigma: float) -> float: ...

    @abstractmethod
    def level_at(self, timestep: float) -> float:
        """The noise level of a timestep, as the network is told it."""

    @abstractmethod
    def add_noise(self, clean: Tensor, noise: Tensor, sigma: float) -> Tensor: ...

    @abstractmethod
    def inputs(self, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """What the network takes: the scaled latents, and each row's timestep."""

    @abstractmethod
    def denoised(self, x: Tensor, sigma: Tensor, output: Tensor) -> Tensor: ...


class Diffusion(Schedule):
    """Stable Diffusion's schedule, in which sigma is the noise level."""

    def __init__(self, alphas_cumprod: Tensor, predicts_v: bool) -> None:
        signal = alphas_cumprod.detach().cpu().double().clamp_min(_LEAST_SIGNAL)
        self.table, self.predicts_v = ((1 - signal) / signal).sqrt().float(), predicts_v

    def noise_level(self, sigma: float) -> float:
        return sigma

    def level_at(self, timestep: float) -> float:
        """Samplers also ask for timesteps between two of training's."""
        timestep = min(max(timestep, 0), len(self.table) - 1)
        low, high = (float(self.table[step(timestep)]) for step in (math.floor, math.ceil))
        return low * (high / low) ** (timestep % 1) if low else high * (timestep % 1)

    def add_noise(self, clean: Tensor, noise: Tensor, sigma: float) -> Tensor:
        return noise * sigma + clean

    def inputs(self, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        distances = sigma.flatten().log()[:, None] - self.table.to(sigma).log()
        return x / (sigma**2 + 1) ** 0.5, distances.abs().argmin(1).float()

    def denoised(self, x: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        if self.predicts_v:
            return x / (sigma**2 + 1) - output * sigma / (sigma**2 + 1) ** 0.5
        return x - output * sigma


class Flow(Schedule):
    """A rectified flow, whose sigma runs from 1 for pure noise to 0."""

    def __init__(self, shift: float, timesteps: float) -> None:
        """The network is told sigma times `timesteps`."""
        time = torch.arange(1, 1001) / 1000
        self.table = (shift * time / (1 + (shift - 1) * time)).clamp_max(1)
        self.timesteps = timesteps

    def noise_level(self, sigma: float) -> float:
        return sigma / (1 - sigma) if sigma < 1 else math.inf

    def level_at(self, timestep: float) -> float:
        return self.noise_level(timestep / self.timesteps)

    def add_noise(self, clean: Tensor, noise: Tensor, sigma: float) -> Tensor:
        return clean.lerp(noise, sigma)

    def inputs(self, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        return x, sigma.flatten() * self.timesteps

    def denoised(self, x: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        return x - output * sigma
