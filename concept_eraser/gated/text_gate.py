"""Fits the gate that tells, from a prompt's text tokens, whether the prompt evokes a concept."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..concepts.lists import Concept
from ..concepts.neighbours import Erased, akin_to, stems
from ..concepts.presets import shipped_pool
from ..concepts.wordings import around, forms, plural, scenes, worded
from ..files.shared import Tensors
from ..survey import Survey
from .eraser import TextGate

_WORDINGS = 33
_WEIGHTS = (1.0, 1.0, 0.5, 1.0, 1.4)
_PROMPTS_OF_A_USERS_NAME = 8
_MOST_USERS_PROMPTS = 400
_RIDGE = 0.05
_CUT = 0.5
_CLEARANCE = 0.002
"""More than the rounding of tokens that were kept in half precision."""
_TOKENS_TRIED = 4
"""CLIP's last token of a name sums it up. Another encoder's may be the "s" of every plural."""
_CLEAR = 0.25
"""A gap to the other tokens that needs no further try, as a share of the name's own lead."""
_ROUNDS = 6
_HARD = 0.1
"""The weight of the tokens that scored highest in earlier rounds, against all others."""
_MOST_CHANNELS = 2048
"""Of wider text, a gate reads evenly spaced channels: Flux2's scatter would take 1 GB."""
_BLAND = "a picture of something, in some style or other"
_TEMPLATE_TAIL = 8
"""A language model's template goes on for up to so many tokens after the prompt."""


class Crowd:
    """The text tokens of prompts about everything else, as directions from the empty prompt's."""

    def __init__(self, survey: Survey) -> None:
        self.survey, host = survey, survey.host
        empty = host.text_tokens(host.encode(""))
        if len(empty) == 1:  # A lone start token is unlike any word, and begins every prompt.
            empty = host.text_tokens(host.encode(_BLAND))
        self.origin = empty[1:32].mean(0)
        self._channels = slice(None, None, math.ceil(len(self.origin) / _MOST_CHANNELS))
        self.names: list[Sequence[str]] = []
        self.prompts: list[str] = []
        tokens, lengths = [], []
        for group in filter(None, self._groups()):
            prompts = [prompt for prompt, _ in group]
            stored = survey.shared("crowd", prompts, lambda p=prompts: self.encode(p))  # type: ignore[misc]
            tokens.append(stored["tokens"].float())
            lengths.append(stored["lengths"])
            self.prompts += prompts
            self.names += [names for _, names in group]
        self.tokens = torch.cat(tokens)
        self.prompt_of = torch.repeat_interleave(torch.cat(lengths))
        self.stems = list(map(stems, self.prompts))
        self.scatter = self.tokens.T @ self.tokens

    def _groups(self) -> list[list[tuple[str, Sequence[str]]]]:
        """Prompts, each with its names: of the shipped pools, and of the user's own pool."""
        recipe, quote, rng = self.survey.recipe, self.survey.quote, random.Random(0)
        kinds = {"style": "styles", "object": "objects", "person": "people"}
        pools = {kind: [c.name for c in shipped_pool(pool)] for kind, pool in kinds.items()}
        pools["object"] += map(plural, list(pools["object"]))
        cast = dict.fromkeys(("peer", "thing", "artist"), ("{}",))

        def prompts(kind: str, names: Sequence[str]) -> list[tuple[str, Sequence[str]]]:
            waiting = rng.sample(names, len(names))
            made: list[tuple[str, Sequence[str]]] = []
            for template in self.survey.introduced(scenes(kind, cast, (), rng)):
                if not waiting:
                    break
                taken = list(islice(cycle(waiting), template.count("{}")))
                del waiting[: len(taken)]
                for name in taken:
                    before, _, after = template.partition("{}")
                    template = worded(before + "{}", quote(name)) + after
                made.append((template, taken))
            return made

        shipped = [made for kind, names in pools.items() for made in prompts(kind, names)]
        own = [name for c in self.survey.settings.concepts("pool") for name in c.names]
        own += map(plural, list(own))  # It may hold objects, whatever the kind.
        rounds = max(1, min(_PROMPTS_OF_A_USERS_NAME, _MOST_USERS_PROMPTS // max(1, len(own))))
        return [shipped, prompts(recipe.kind, own * rounds)]

    def encode(self, prompts: Sequence[str]) -> Tensors:
        """Each prompt's words, its end token, and a little of the padding, which is all alike."""
        host, kept = self.survey.host, []
        declared = host.architecture.transformer
        for prompt in prompts:
            self.survey.on_rows(0)
            tokens, end = self.directions(host.encode(prompt)), host.end_of(prompt)
            end += _TEMPLATE_TAIL if declared else 2
            parts = [tokens[:end], tokens[end:][5::32]]
            if declared and declared.second_text:
                parts.append(tokens[self._second_start(prompt) :][:end])
            kept.append(torch.cat(parts))
        return {"tokens": torch.cat(kept).half(), "lengths": torch.tensor(list(map(len, kept)))}

    def spans(self, phrase: str, before: str, after: str) -> list[Tensor]:
        """The phrase's directions, in each encoder that has tokens of its own."""
        host, whole = self.survey.host, before + phrase + after
        tokens, texts = self.directions(host.encode(whole)), (before, before + phrase)
        places = [[host.end_of(text) for text in texts]]
        if second := [end for text in texts if (end := host.second_end_of(text)) is not None]:
            places.append([self._second_start(whole) + end for end in second])
        return [tokens[min(first, last - 1) : last] for first, last in places]

    def _second_start(self, prompt: str) -> int:
        host = self.survey.host
        chunk = host.architecture.transformer.second_text  # type: ignore[union-attr]
        return chunk * (1 + host.end_of(prompt) // chunk)

    def directions(self, encoded: object) -> Tensor:
        """A prompt's weight scales a token's distance from the origin, and not its direction."""
        return self._directions(self.survey.host.text_tokens(encoded))

    def _directions(self, tokens: Tensor) -> Tensor:
        return functional.normalize(tokens - self.origin, dim=1)[:, self._channels]

    def blanks(self) -> Tensor:
        """Hosts pad some transformers' text with zeros. There are enough here to set a cut."""
        count = 3 if self.survey.host.architecture.transformer else 0
        return self._directions(torch.zeros(count, len(self.origin)))

    def widened(self, directions: Tensor) -> Tensor:
        """With zeros for the channels that are not read."""
        whole = directions.new_zeros(len(directions), len(self.origin))
        whole[:, self._channels] = directions
        return whole

    def without(self, concept: Concept) -> tuple[Tensor, Tensor]:
        """The tokens and their scatter, less those of prompts that may name the concept."""
        own, akin, covers = (
            set().union(*map(stems, concept.names)),
            akin_to(concept),
            Erased([concept]).covers,
        )
        dropped = torch.tensor(
            [
                any(map(covers, names))
                or (not own.isdisjoint(words) and (any(map(akin, names)) or covers(prompt)))
                for prompt, words, names in zip(self.prompts, self.stems, self.names, strict=True)
            ]
        )[self.prompt_of]
        gone = self.tokens[dropped]
        return self.tokens[~dropped], self.scatter - gone.T @ gone


def fit_text_gate(
    crowd: Crowd, concept: Concept, spared: Sequence[str], required: bool
) -> TextGate:
    """One direction for each form of the name, cut between its wordings and all other text."""
    survey, host = crowd.survey, crowd.survey.host
    templates = list(islice(survey.scenes("text", spared), _WORDINGS))
    tokens, scatter = crowd.without(concept)
    covers = Erased([concept]).covers
    # Look-alikes in the very same wordings, so that the gate learns the name and not its setting.
    spelled = forms(Concept(tuple(spared)), survey.recipe.kind)
    rivals = cycle([*map(host.quote, spelled), ""])
    count = max(_WORDINGS, min(8 * len(spelled), _MOST_USERS_PROMPTS), len(spared) + 1)
    prompts = [worded(template, next(rivals)) for template in islice(cycle(templates), count)]
    kept = [
        prompt
        for prompt in prompts
        if not covers(prompt) or any(survey.quote(k) in prompt for k in survey.recipe.keep)
    ]
    near = torch.cat([crowd.encode(["", *kept])["tokens"].float(), crowd.blanks()])
    negatives, scatter = torch.cat([tokens, near]), scatter + near.T @ near

    gates, tokens_tried = [], _TOKENS_TRIED if host.architecture.transformer else 1
    for form in forms(concept, survey.recipe.kind):
        spans = []
        for template, weight in zip(templates, cycle(_WEIGHTS)):
            survey.on_rows(0)
            phrase = survey.emphasised(host.quote(form), weight)
            spans.append(crowd.spans(phrase, *around(template, phrase)))
        for encoder, each in enumerate(zip(*spans, strict=True)):
            direction, cut = _separate(each, negatives, scatter, tokens_tried)
            if encoder:  # The first catches every wording, so this one need never err by opening.
                cut = max(cut, _rival(negatives @ direction) + _CLEARANCE)
            gates.append((direction, cut))
    directions, thresholds = zip(*gates, strict=True)
    whole = crowd.widened(torch.stack(directions))
    return TextGate(whole, torch.tensor(thresholds), crowd.origin, required)


def _rival(scores: Tensor) -> float:
    """The third strongest, since a name or two may share a token with the concept's."""
    return float(scores.topk(3).values[-1])


class _Split(NamedTuple):
    direction: Tensor
    low: float
    high: float
    centre: float
    """The scores of the weakest wording, of its rival, and of the mean token."""

    @property
    def gap(self) -> float:
        return (self.low - self.high) / max(self.low - self.centre, 1e-6)


def _separate(
    spans: Sequence[Tensor], negatives: Tensor, scatter: Tensor, tokens_tried: int
) -> tuple[Tensor, float]:
    """It starts from the name's last token, and from earlier ones while that leaves no gap."""
    splits = []
    for back in range(min(tokens_tried, max(map(len, spans)))):
        splits.append(_discriminant(spans, back, negatives, scatter))
        if splits[-1].gap >= _CLEAR:
            break
    direction, low, high, centre = max(splits, key=lambda split: split.gap)
    return direction, min(high + _CUT * (low - high), centre + 0.85 * (low - centre))


def _discriminant(spans: Sequence[Tensor], back: int, negatives: Tensor, scatter: Tensor) -> _Split:
    """Fisher's discriminant, for whichever token of each wording's name stands out most."""
    mean = negatives.mean(0)
    covariance = scatter / len(negatives) - mean.outer(mean)
    ridge = _RIDGE * covariance.diagonal().mean() * torch.eye(len(mean))
    positives = torch.stack([span[max(len(span) - 1 - back, 0)] for span in spans])
    hard = negatives[:0]
    for _ in range(_ROUNDS):
        spread = covariance + ridge + positives.T.cov()
        if len(hard):
            spread = spread + _HARD * (hard - mean).T @ (hard - mean) / len(hard)
        direction = torch.linalg.solve(spread, positives.mean(0) - mean)
        direction = functional.normalize(direction, dim=0)
        positives = torch.stack([span[(span @ direction).argmax()] for span in spans])
        scores = negatives @ direction
        hard = torch.cat([hard, negatives[scores.topk(8).indices]])
    low = float((positives @ direction).min())
    return _Split(direction, low, _rival(scores), float(mean @ direction))
