"""Gives a fitted concept its look: it draws pictures with and without it on the unedited model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice
from typing import TypeVar

import torch
from PIL import Image
from torch import Tensor

from ..concepts.presets import preset_for
from ..concepts.settings import NAME
from ..concepts.wordings import worded
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..edits.subjects import subject_of
from ..files.lookouts import looks_by_words
from ..looks import features
from ..looks.drawn import Examples, look_of_examples
from ..looks.image_model import ImageModel, image_model, square
from ..looks.look import Look
from ..looks.lookout import features_of
from ..looks.model_files import NoImageModelError
from ..looks.pictured import look_of_pictures
from .context import FitContext

Fitted = TypeVar("Fitted", bound=Eraser | Sieve)

_STEPS = 8
_SCENES, _LOOK_ALIKES, _UNPROMPTED = 16, 6, 32
"""Pictures of the concept, of its look-alikes, and of whatever the model draws by itself."""
_AT_ONCE = 4
_SEED = 7_000
"""Apart from those of the edit's fit and of the check."""
_NO_VAE = "No VAE was found, so looks were made from names alone. Connect one, and run again."


class LookMaker:
    """Makes the looks of one list. Only the pictures' features are ever kept."""

    def __init__(self, context: FitContext) -> None:
        self._context, self._looks = context, dict[str, Look]()
        self._wanted = context.settings.reach != NAME
        self._draws = self._wanted and bool(context.codec and context.effort.budget)
        self.warnings: list[str] = []
        self.given: Sequence[Image.Image] = ()
        self.kept: Sequence[Image.Image] = ()
        """A user's pictures of the concept, and of what must survive."""

    @property
    def can_draw(self) -> bool:
        return self._draws and self._model is not None

    @property
    def rows(self) -> int:
        """About what one concept's look costs."""
        sampler = self._context.sampler(_STEPS, _SEED)
        return sampler.rows(_SCENES + _LOOK_ALIKES) * self._draws

    def with_look(self, one: Fitted) -> Fitted:
        """As it is if it goes by words alone, or if there is no image model."""
        if not self._wanted or (model := self._model) is None:
            return one
        name, start = subject_of(one), self._context.rows.own
        if name not in self._looks:
            home = self._context.library.cache_home or self._context.library.home
            (by_name,) = looks_by_words(model, [one], home)
            self._looks[name] = self._tested(one, by_name) if self._draws else by_name
        made = replace(one.provenance, rows=one.provenance.rows + self._context.rows.own - start)
        return replace(one, look=self._looks[name], provenance=made)

    @cached_property
    def _model(self) -> ImageModel | None:
        tracker = self._context.tracker
        try:
            model = image_model(lambda done, total: tracker.advance(0), tracker.say)
        except NoImageModelError as error:
            self.warnings.append(f"No look was made, so only the prompt's words count. {error}")
            return None
        if self._context.effort.budget and not self._context.codec:
            self.warnings.append(_NO_VAE)
        return model

    def _tested(self, one: Eraser | Sieve, by_name: Look) -> Look:
        """The look that recognises most of the concept's pictures without flagging the others."""
        context, templates = self._context, self._templates
        context.tracker.say(f"Learning what {subject_of(one)} looks like")
        names = cycle(map(context.prompts.quote, one.prompted.names))
        drawn = self._drawn(list(map(worded, templates, names)))
        if one.kind == "explicit":
            return _tried(by_name, drawn)
        anchors = list(islice(cycle(one.provenance.anchors), _LOOK_ALIKES))
        alike = self._drawn(list(map(worded, templates, map(context.prompts.quote, anchors))))
        is_kept = torch.tensor([name in context.recipe.keep for name in anchors], dtype=torch.bool)
        given, kept = map(self._described, (self.given, self.kept))
        others = torch.cat([self._cohort, alike[~is_kept]])
        look, strays = look_of_examples(
            Examples(drawn, others, given, torch.cat([kept, alike[is_kept]]))
        )
        # A name that the model does not know draws what a made-up name draws.
        is_its_own = strays[:_SCENES].float().mean() <= 0.5
        if self.given:
            return look if look.proven and is_its_own else self._of_given(given, drawn)
        by_name = _tried(by_name, drawn)
        as_good = by_name.recognised >= look.recognised
        as_good = as_good and not _tried(by_name, others[~strays]).recognised
        return look if look.proven and is_its_own and not as_good else by_name

    def _of_given(self, given: Tensor, drawn: Tensor) -> Look:
        return _tried(look_of_pictures(given, self._context.recipe.kind), drawn)

    @cached_property
    def _templates(self) -> list[str]:
        return list(islice(self._context.prompts.scenes("look", varied=True), _SCENES))

    @cached_property
    def _cohort(self) -> Tensor:
        """The same scenes with made-up names first, and then all that the model can draw.

        A general term, such as "famous artist", and the empty prompt bring out look-alikes that
        no pool has a name for.
        """
        context, kind = self._context, self._context.recipe.kind
        general = re.sub("^an? ", "", preset_for(kind).surrogate)
        peers = list(map(context.prompts.quote, context.names.peers(_SCENES)))
        groups = [context.names.made_up, peers, [general]]
        each = [list(map(worded, self._templates, cycle(names))) for names in groups]
        parts = [self._shared(prompts, number * _SCENES) for number, prompts in enumerate(each)]
        return torch.cat([*parts, self._shared([""] * _UNPROMPTED, len(each) * _SCENES)])

    def _shared(self, prompts: Sequence[str], first: int) -> Tensor:
        """Every concept of the kind needs them, so they are kept for the model."""
        context = self._context
        sampler = context.sampler(_STEPS, _SEED + context.recipe.seed)
        what = ["look", features.NAME, sampler.size, sampler.sigmas, sampler.cfg, sampler.seed]

        def compute() -> dict[str, Tensor]:
            context.tracker.expect(sampler.rows(len(prompts)))
            return {"features": self._drawn(prompts, first, shared=True).half()}

        return context.cache.get([*what, first], prompts, compute)["features"].float()

    def _drawn(self, prompts: Sequence[str], first: int = 0, shared: bool = False) -> Tensor:
        """Every other batch has gentler guidance, since users differ in that."""
        context, found = self._context, [self._described([])]
        assert context.codec
        sampler = context.sampler(_STEPS, _SEED + context.recipe.seed, shared)
        context.encodings.prepare(["", *prompts])
        guidance = cycle([sampler.cfg, (1 + sampler.cfg) / 2] if any(prompts) else [1.0])
        latents = [
            replace(sampler, cfg=cfg).sample(prompts[start : start + _AT_ONCE], first=first + start)
            for start, cfg in zip(range(0, len(prompts), _AT_ONCE), guidance, strict=False)
        ]
        for batch in latents:
            found.append(self._described(list(context.codec.decode(batch))))
            context.rows.check_in()
        return torch.cat(found)

    def _described(self, pictures: Sequence[Tensor | Image.Image]) -> Tensor:
        assert self._model
        return features_of(self._model, list(map(square, pictures)))


def _tried(look: Look, pictures: Tensor) -> Look:
    """With its record on pictures that it was not made from."""
    seen = (pictures @ look.direction.float()).amax(1) > look.threshold
    return replace(look, tested=len(pictures), recognised=int(seen.sum()))
