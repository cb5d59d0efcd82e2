"""A prompt as a pipeline is given it: as words, or as embeddings weighted by a host's rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .encoders import PLACES, SIZE

PROMPT, EMBEDS = MODES = ("prompt", "embeds")
COMFYUI, AUTOMATIC1111 = RULES = ("ComfyUI", "Automatic1111")


@dataclass(frozen=True)
class Weight:
    phrase: str
    value: float
    rule: str


@dataclass(frozen=True)
class Prompt:
    text: str
    clip_skip: int | None = None
    weight: Weight | None = None
    chunked: bool = False
    """Whether it goes on in further chunks, where a pipeline would cut it."""

    @property
    def modes(self) -> tuple[str, ...]:
        """A pipeline's prompts have neither weights nor chunks."""
        return (EMBEDS,) if self.weight or self.chunked else MODES

    def parts(self, pipe: Any) -> list[str]:
        return chunks(pipe, self.text) if self.chunked else [self.text]

    def embeds(self, pipe: Any) -> Tensor:
        """[1, length, width]."""
        tokens = torch.cat([_encode(pipe, part, self.clip_skip) for part in self.parts(pipe)], 1)
        if not self.weight:
            return tokens
        before, phrase, _ = self.text.partition(self.weight.phrase)
        first, end = (1 + len(pipe.tokenizer.words(text)) for text in (before, before + phrase))
        if not phrase or end >= PLACES or self.chunked:
            raise ValueError(f"'{self.weight.phrase}' is not in a prompt of one chunk.")
        weighted = tokens.clone()
        if self.weight.rule == COMFYUI:
            empty = _encode(pipe, "", self.clip_skip)
            weighted[:, first:end] = (empty + self.weight.value * (tokens - empty))[:, first:end]
            return weighted
        weighted[:, first:end] *= self.weight.value
        return weighted * (tokens.mean() / weighted.mean())

    def arguments(self, pipe: Any, mode: str) -> dict[str, Any]:
        """For `draw`. Make them outside `applied`, so that it cannot see the words of embeds."""
        if mode not in self.modes:
            raise ValueError(f"{self} cannot be given in {mode} mode.")
        if mode == EMBEDS:
            return {"prompt_embeds": self.embeds(pipe)}
        return {"prompt": self.text, "clip_skip": self.clip_skip}


def draw(pipe: Any, arguments: dict[str, Any]) -> Tensor:
    """The latent after one step, always from the same noise."""
    return pipe(
        **arguments, height=SIZE[0], width=SIZE[1], num_inference_steps=1, guidance_scale=1.0,
        generator=torch.Generator().manual_seed(0), output_type="latent",
    ).images  # fmt: skip


def fits(pipe: Any, text: str) -> bool:
    return len(pipe.tokenizer.words(text)) <= PLACES - 2


def chunks(pipe: Any, text: str) -> list[str]:
    """Split between words. The first chunk is what a pipeline reads of the text."""
    if fits(pipe, text):
        return [text]
    found: list[str] = []
    for word in text.split():
        if found and fits(pipe, f"{found[-1]} {word}"):
            found[-1] += f" {word}"
        else:
            found.append(word)
    return found


def _encode(pipe: Any, text: str, clip_skip: int | None) -> Tensor:
    return pipe.encode_prompt(text, pipe.device, 1, False, clip_skip=clip_skip)[0]
