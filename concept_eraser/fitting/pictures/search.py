"""Finds the words and embeddings under which a model draws what some pictures share.

Each prompt that is tried costs a denoiser row. A ridge regression from the prompts' features to
their scores says which words to try next, and which way to move an embedding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count, filterfalse
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...models.protocol import Conditioning
from ..context import FitContext
from .embedded import EmbeddedHost, is_embedding
from .spaces import text_space
from .views import Agreement, Views, pull

ROUNDS = 5
_LEADS, _VIEWS_A_ROUND, _LAST_VIEWS = 7, 2, 4
_FINALISTS = 6, 2
"""Words, and embeddings."""
_RIDGE, _NOISE, _FAINT = 0.1, 0.02, 0.03
_AGAINST = 0.5
"""What fits the pictures to keep counts only so much against a cue: look-alikes share much."""
_MOST_VIEWS = 24
MOST_PICTURES = _MOST_VIEWS


class _Plan(NamedTuple):
    """How many prompts of each sort are tried: three sorts at first, and three in each round."""

    names: int
    crowds: int
    strangers: int
    words: int
    embeddings: int
    again: int
    views: int
    """Of each name at first, and of the last few cues, as a multiple."""


_FOR_A_STYLE, _FOR_A_THING = _Plan(24, 32, 24, 5, 4, 2, 1), _Plan(28, 20, 4, 5, 1, 5, 2)
"""A thing fills little of a picture, so its rows go on more views of fewer cues."""


class Cue(NamedTuple):
    """A word, or the name of an embedding, and how well it fits the pictures."""

    name: str
    score: float
    pull: float


class Search:
    """Tries cues in the plainest prompt of their kind."""

    def __init__(
        self, context: FitContext, host: EmbeddedHost, own: Views, against: Views | None = None
    ) -> None:
        """A cue counts only for what it explains of `own` and not of `against`."""
        self._context, self._host, self._own, self._against = context, host, own, against
        self._space, self._numbers = context.part(text_space), count()
        self._features: dict[str, Tensor] = {}
        self._scores: dict[str, list[float]] = defaultdict(list)
        self._floor = 0.0
        self._plan = _FOR_A_STYLE if context.recipe.kind == "style" else _FOR_A_THING

    @staticmethod
    def rows(rounds: int) -> int:
        """About what it costs, if there are no pictures to tell its own from."""
        first, each = sum(_FOR_A_STYLE[:3]) + _MOST_VIEWS, _VIEWS_A_ROUND * sum(_FOR_A_STYLE[3:6])
        return first + rounds * each + 3 * sum(_FINALISTS) // 2 * _LAST_VIEWS

    @torch.no_grad()
    def run(self, rounds: int, hints: Sequence[str] = ()) -> list[Cue]:
        """The best few, the best first. `hints` are words to try in any case."""
        first = self._first_look()
        self._describe(hints)
        for round_ in range(rounds):
            ways = self._ways(*first)
            best = next(filterfalse(is_embedding, self._ranked()), "")
            near = self._space.own_kind(self._features[best][None])[0] if best else ways[0]
            cues = self._words(ways[0], near if round_ % 2 else ways[0])
            cues += self._embeddings(ways[-self._plan.embeddings :], round_)
            self._try([*cues, *(() if round_ else hints), *self._ranked()[: self._plan.again]])
        kinds = ([c for c in self._ranked() if is_embedding(c) == kind] for kind in (False, True))
        return self._finals(
            [c for cues, n in zip(kinds, _FINALISTS, strict=True) for c in cues[:n]]
        )

    def _first_look(self) -> tuple[Tensor, Tensor]:
        """Tries prompts that are as unlike as can be, and gives their features and scores."""
        plan, views = self._plan, min(len(self._own), _MOST_VIEWS)
        self._describe(known := self._space.known_names())
        names = [known[n] for n in self._varied(self._encoded(known), plan.names)]
        crowds = self._space.crowds()
        others = [crowds[n] for n in self._varied(crowds, plan.crowds)]
        generator = torch.Generator().manual_seed(self._context.recipe.seed)
        others += self._space.strangers(plan.crowds + plan.strangers - len(others), generator)
        prompts, found = [*self._encoded(names * plan.views), *others], []
        # The copies of a name go to different pictures.
        order = [(n + n // len(names)) % views for n in range(len(prompts))]
        parts = [[n for n, own in enumerate(order) if own == view] for view in range(views)]
        for part in filter(None, parts):
            found.append(self._agreements([prompts[n] for n in part], unrelated=True))
        self._floor = _FAINT * float(torch.cat([each[0].power for each in found]).median())
        scores = torch.cat(list(map(self._score, found)))[torch.tensor([*chain(*parts)]).argsort()]
        if plan.views == 1:  # One view is too little to rank a name by, or to pass it over.
            return self._space.features(prompts), scores
        for name, score in zip(names * plan.views, scores.tolist(), strict=False):
            self._scores[name].append(score)
        return self._space.features(others), scores[-len(others) :]

    def _varied(self, prompts: Sequence[Conditioning], count: int) -> list[int]:
        return (
            _most_varied(self._space.own_kind(self._space.features(prompts)), count)
            if prompts
            else []
        )

    def _finals(self, cues: Sequence[str]) -> list[Cue]:
        """They were chosen partly by luck, so they are scored afresh, and the better half twice."""
        scores, looks = defaultdict(list), defaultdict(list)
        for some, views in ((len(cues), 1), (len(cues) // 2, self._plan.views)):
            encoded = self._encoded(cues[:some])
            for _ in range(views * _LAST_VIEWS):
                found = self._agreements(encoded)
                for place, score in enumerate(self._score(found).tolist()):
                    scores[cues[place]].append(score)
                    looks[cues[place]].append(Agreement(*(part[place] for part in found[0])))
            cues = sorted(cues[:some], key=lambda cue: -_shared(scores[cue])) + list(cues[some:])
        kept = cues[: len(cues) // 2]
        return [Cue(cue, _shared(scores[cue]), float(pull(looks[cue]))) for cue in kept]

    def _ways(self, features: Tensor, scores: Tensor) -> Tensor:
        """Where scores rise fastest, where high scorers usually lie, and on from the best cue."""
        tried = list(self._scores)
        x = self._space.own_kind(torch.stack([*features, *map(self._features.__getitem__, tried)]))
        y = torch.tensor([*scores.tolist(), *(fmean(self._scores[cue]) for cue in tried)])
        weights = torch.tensor([1.0] * len(scores) + [len(self._scores[cue]) for cue in tried])
        gram = x @ x.T
        ridge = (_RIDGE * gram.diagonal().mean() + 1e-20) / weights
        steep = torch.linalg.solve(gram + ridge.diag(), y) @ x
        usual = (x @ steep * weights) @ x
        best = self._features[self._ranked()[0]] if tried else usual
        steep, usual, best = functional.normalize(torch.stack([steep, usual, best]), dim=1)
        return functional.normalize(torch.stack([steep, usual, steep + usual, steep + best]), dim=1)

    def _words(self, direction: Tensor, near: Tensor) -> list[str]:
        """Leads come from `near`, which may be the best word, in case that is a look-alike."""
        many = _LEADS + len(self._features)
        for leads, most in (
            (self._space.names_along(near, many), _LEADS),
            (self._space.words_along(near, many), 2 * _LEADS),
        ):
            self._describe([lead for lead in leads if lead not in self._features][:most])
        untried = [cue for cue in self._features if cue not in self._scores]
        if not untried:
            return []
        # A score is a cosine, so a word may fit well although it moves the features little.
        features = self._space.own_kind(torch.stack([self._features[cue] for cue in untried]))
        far = features @ direction
        orders = (
            each.argsort(descending=True)
            for each in (far / features.norm(dim=1).clamp_min(1e-12), far)
        )
        places = dict.fromkeys(torch.stack(list(orders), dim=1).flatten().tolist())
        return [untried[place] for place in places][: self._plan.words]

    def _embeddings(self, ways: Tensor, seed: int) -> list[str]:
        """Each is to move the features as far as the strongest word does."""
        length = max(own.norm() for cue, own in self._features.items() if not is_embedding(cue))
        found = self._space.embeddings(length * ways, seed)
        self._describe(cues := list(map(self._host.name, found)))
        return cues

    def _describe(self, cues: Sequence[str]) -> None:
        if cues:
            self._features.update(zip(cues, self._space.features(self._encoded(cues)), strict=True))

    def _try(self, cues: Sequence[str]) -> None:
        encoded = self._encoded(cues := list(dict.fromkeys(cues)))
        for _ in range(_VIEWS_A_ROUND):
            for cue, score in zip(cues, self._score(self._agreements(encoded)), strict=True):
                self._scores[cue].append(float(score))

    def _encoded(self, cues: Sequence[str]) -> list[Conditioning]:
        return self._context.encodings.of(list(map(self._context.names.survey.carried, cues)))

    def _agreements(
        self, prompts: Sequence[Conditioning], unrelated: bool = False
    ) -> list[Agreement]:
        number, every = next(self._numbers), filter(None, [self._own, self._against])
        return [
            views.agreement(number % min(len(views), _MOST_VIEWS), prompts, unrelated)
            for views in every
        ]

    def _score(self, agreements: Sequence[Agreement]) -> Tensor:
        own, *against = (each.cosine(self._floor) for each in agreements)
        return own - _AGAINST * against[0].clamp_min(0) if against else own

    def _ranked(self) -> list[str]:
        return sorted(self._scores, key=lambda cue: -fmean(self._scores[cue]))


def _shared(scores: Sequence[float]) -> float:
    """The mean without the highest quarter, which may be of what only a few pictures show."""
    return fmean(sorted(scores)[: len(scores) - len(scores) // 4])


def _most_varied(features: Tensor, count: int) -> list[int]:
    """Each is the one that those before it explain least: a pivoted Cholesky factorisation."""
    gram, chosen = features @ features.T, list[int]()
    noise = _NOISE * gram.diagonal().mean() + 1e-20
    for _ in range(min(count, len(gram))):
        left = gram.diagonal().index_fill(0, torch.tensor(chosen, dtype=torch.long), -torch.inf)
        chosen.append(best := int(left.argmax()))
        gram = gram - torch.outer(gram[best], gram[best]) / (gram[best, best] + noise)
    return chosen
