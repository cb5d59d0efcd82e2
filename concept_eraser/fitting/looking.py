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
from ..looks.drawn import Examples, likeness, look_of_examples
from ..looks.image_model import ImageModel, image_model, square
from ..looks.look import Look
from ..looks.lookout import features_of
from ..looks.model_files import NoImageModelError
from ..looks.pictured import look_of_pictures
from .context import FitContext

Fitted = TypeVar("Fitted", bound=Eraser | Sieve)

_STEPS = 8
_SCENES = 16
"""Pictures of the concept."""
_LOOK_ALIKES, _EACH_LOOK_ALIKE = 2, 4
"""Names that are found in each of two ways, and pictures of each."""
_MADE_UP, _PEERS, _UNPROMPTED = 8, 32, 48
"""Pictures that all concepts of a kind share."""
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
        return sampler.rows(_SCENES + 2 * _LOOK_ALIKES * _EACH_LOOK_ALIKE) * self._draws

    def with_look(self, one: Fitted) -> Fitted:
        """As it is if it goes by words alone, or if there is no image model."""
        if not self._wanted or (model := self._model) is None:
            return one
        name, start = subject_of(one), self._context.rows.own
        if name not in self._looks:
            (by_name,) = looks_by_words(model, [one], self._context.library.cached_in)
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
        self._context.tracker.say(f"Learning what {subject_of(one)} looks like")
        drawn = self._drawn(self._prompts(one.concept.names, _SCENES))
        by_name = _tried(by_name, drawn)
        if one.kind == "explicit":
            return by_name
        examples = self._with_look_alikes(drawn, one.provenance.anchors)
        look, strays = look_of_examples(examples)
        # A name that the model does not know draws what a made-up name draws.
        is_good = look.proven and float(strays[:_MADE_UP].float().mean()) <= 0.5
        if one.kind == "object" and not self.given:
            # Its name makes a good look already, so a drawn one that misses any is not worth it.
            is_good = is_good and look.recognised == look.tested
        if self.given:
            return look if is_good else _tried(look_of_pictures(examples.given, one.kind), drawn)
        as_good = by_name.recognised >= look.recognised
        as_good = as_good and not _tried(by_name, examples.others[~strays]).recognised
        return look if is_good and not as_good else by_name

    def _with_look_alikes(self, drawn: Tensor, anchors: Sequence[str]) -> Examples:
        """Those whose names read most alike, and those whose pictures look most alike."""
        given, kept = map(self._described, (self.given, self.kept))
        scores = likeness(drawn, self._cohort)[_MADE_UP:][: len(self._peers)]
        nearest = [self._peers[place] for place in scores.argsort(descending=True)]
        names = [*anchors[:_LOOK_ALIKES], *nearest[:_LOOK_ALIKES]]
        names = list(dict.fromkeys(names)) * _EACH_LOOK_ALIKE
        alike = self._drawn(self._prompts(names, len(names)))
        spared = torch.tensor([name in self._context.recipe.keep for name in names]).bool()
        if self._context.recipe.kind != "style":
            # A style goes by many names. Another thing or person that the look keeps taking for
            # this one is no stray, and the look is of no use unless it learns the difference.
            every = Examples(drawn, torch.cat([self._cohort, alike]), given, kept)
            taken = look_of_examples(every)[1][len(self._cohort) :].view(_EACH_LOOK_ALIKE, -1)
            spared |= (taken.float().mean(0) >= 0.5).repeat(_EACH_LOOK_ALIKE)
        others, kept = torch.cat([self._cohort, alike[~spared]]), torch.cat([kept, alike[spared]])
        return Examples(drawn, others, given, kept)

    @cached_property
    def _cohort(self) -> Tensor:
        """Made-up names first, then the peers, and then whatever else the model can draw.

        A general term, such as "famous artist", and the empty prompt bring out look-alikes that
        no pool has a name for.
        """
        general = re.sub("^an? ", "", preset_for(self._context.recipe.kind).surrogate)
        groups = [
            self._prompts(self._context.names.made_up, _MADE_UP),
            self._prompts(self._peers, len(self._peers)),
            self._prompts([general], _SCENES),
            [""] * _UNPROMPTED,
        ]
        return torch.cat([self._shared(own, number * 100) for number, own in enumerate(groups)])

    @cached_property
    def _peers(self) -> list[str]:
        return self._context.names.peers(_PEERS)

    def _prompts(self, names: Sequence[str], count: int) -> list[str]:
        """The same scenes for any names, so that only the names tell their pictures apart."""
        templates = islice(self._context.prompts.scenes("look", varied=True), count)
        return list(map(worded, templates, cycle(map(self._context.prompts.quote, names))))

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
