"""Applies a bank and weight deltas to a pipeline through hooks, so no weight is ever written."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from ...edits.gated.bank import Bank
from ...errors import EraserError
from ...models import transcripts
from ...models.protocol import Chunk, Delta, Site
from ..common.plain.sieving import sieved
from ..common.taps import Call, tapped, uncompiled
from .backbones import PipelineModel


@contextmanager
def editing(model: PipelineModel, bank: Bank, deltas: Mapping[str, Delta]) -> Iterator[None]:
    network, watch = model.network, _Watch(model, bank, deltas)
    with ExitStack() as hooks:
        hooks.enter_context(uncompiled())
        hooks.enter_context(sieved(model.module, deltas, watch.reached))
        hooks.enter_context(network.register_forward_hook(watch.after))
        hooks.enter_context(network.register_forward_pre_hook(watch.before, with_kwargs=True))
        if bank.members:
            modules = {layer: model.module(layer) for layer in model.architecture.layers}
            hooks.enter_context(watch.noting_prompts())
            hooks.enter_context(tapped(model.architecture, modules, watch.edit, lambda: watch.call))
        yield


def _note(prompts: list[Any], encoded: Tensor | None) -> None:
    """`prompts` has what each encoder was given: a text, one for each picture, or None."""
    given = [[each] if isinstance(each, str) else each for each in prompts if each is not None]
    if given and encoded is not None:
        rows = zip(*(each * (max(map(len, given)) // len(each)) for each in given), strict=True)
        transcripts.note(encoded, *("\n".join(dict.fromkeys(row)) for row in rows))


class _Watch:
    """Describes each call of the network, and fails it if the edit did not run."""

    call: Call

    def __init__(self, model: PipelineModel, bank: Bank, deltas: Mapping[str, Delta]) -> None:
        self._model, self._bank = model, bank
        self._expected = [*deltas, *(model.architecture.layers if bank.members else ())]
        self._names = list(inspect.signature(type(model.network).forward).parameters)[1:]
        self._positive: Tensor | None = None  # Its words are known for as long as it is held.
        self._negative: Tensor | None = None
        self._steps: Tensor | None = None
        self.reached: set[str] = set()

    @contextmanager
    def noting_prompts(self) -> Iterator[None]:
        """Gates read the words, and rows are spared only if they hold the negative prompt."""
        pipeline = self._model.pipeline
        encode, own = pipeline.encode_prompt, "encode_prompt" in vars(pipeline)

        @wraps(encode)
        def noting(*arguments: Any, **options: Any) -> Any:
            outputs = encode(*arguments, **options)
            given = dict(zip(inspect.signature(encode).parameters, arguments, strict=False))
            given |= options
            self._positive, self._negative = outputs[:2]
            for prefix, encoded in zip(("", "negative_"), outputs, strict=False):
                if given.get(f"{prefix}prompt_embeds") is None:
                    _note([given.get(f"{prefix}prompt{n}") for n in ("", "_2", "_3")], encoded)
            return outputs

        vars(pipeline)["encode_prompt"] = noting
        try:
            yield
        finally:
            del vars(pipeline)["encode_prompt"]
            if own:
                vars(pipeline)["encode_prompt"] = encode

    def before(self, _: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        steps = getattr(self._model.pipeline.scheduler, "timesteps", None)
        if steps is not self._steps:  # A new picture. Within one, a cache may skip layers.
            self._steps = steps
            self.reached.clear()
        model, given = self._model, dict(zip(self._names, arguments, strict=False)) | options
        level = model.schedule.level_at(float(torch.as_tensor(given["timestep"]).max()))
        text = given["encoder_hidden_states"]
        self.call = Call(model.size_of(given), level, self._chunks(text), text)
        self._require_windows(level)

    def edit(self, tokens: Tensor, site: Site) -> Tensor:
        self.reached.add(site.layer)
        return self._bank(tokens, site)

    def after(self, *_: Any) -> None:
        if missed := [layer for layer in self._expected if layer not in self.reached]:
            raise EraserError(
                f"The edit never ran at {len(missed)} layers, such as {missed[0]}, so the picture "
                "would not be erased. Undo whatever fuses or skips them, as with "
                "unfuse_qkv_projections()."
            )

    def _chunks(self, text: Tensor) -> tuple[Chunk, ...]:
        negative = self._negative
        guided = negative is not None and len(text) == 2 * len(negative)
        if guided and torch.equal(text[: len(text) // 2], negative.to(text)):  # type: ignore[union-attr]
            return Chunk(conditional=False), Chunk(conditional=True)
        return (Chunk(conditional=True),)

    def _require_windows(self, level: float) -> None:
        if (steps := self._steps) is None or not len(steps):
            return
        lowest = min(level, self._model.level_of(steps[-1]))
        if waiting := self._bank.waiting(lowest):
            eraser = waiting[0].eraser
            raise EraserError(
                f"'{eraser.concept.name}' would not be erased: its eraser starts at noise level "
                f"{eraser.start:.3g}, and no step comes below {lowest:.3g}. Sample with more "
                f"steps, or fit it with steps set to {len(steps)}."
            )
