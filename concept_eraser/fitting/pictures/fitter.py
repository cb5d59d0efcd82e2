"""From pictures to an eraser file: a search for what evokes them, and a default fit of that."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

import torch
from PIL import Image
from torch import Tensor

from ...concepts.efforts import NORMAL, QUICK, THOROUGH
from ...concepts.lists import Concept, in_quotes, parse_concepts
from ...concepts.neighbours import ErasedNames
from ...concepts.settings import MEANING, NAME, Settings
from ...concepts.wordings import plural
from ...edits.gated.bank import Bank, BankMember
from ...edits.gated.eraser import Eraser
from ...edits.verdict import ERASED, LEAST_LIKENESS, LIKENESS, UNCHECKED, UNKNOWN, Finding
from ...errors import EraserError
from ...files.cache import FitCache
from ...files.header import ERASER
from ...files.library import Library
from ...files.pictures import Pictures, framed
from ...models.fingerprint import digest
from ...models.pictures import Codec, ImageModel, Judge
from ...models.protocol import Host
from ...progress import Progress, ProgressTracker, Status, no_progress, no_status
from ..auto import FOR_ERASERS as AUTO
from ..auto.retries import AutoFitter
from ..context import FitContext
from ..driver import default_size
from ..keys import FitKeys
from ..looking import LookMaker
from ..meaning import word_search
from ..meaning.vocabulary import MOST_WORDS
from ..result import Outcome
from ..store import FitStore, picture_rows
from .embedded import EmbeddedHost, is_embedding
from .likeness import HeldOut, likeness_of
from .result import PictureFit
from .search import MOST_PICTURES, ROUNDS, Cue, Search
from .views import Views

VERSION = 1
"""Part of the cache key: raise it when the same inputs would give another eraser."""

_HELD_OUT, _MOST_HELD_OUT = 0.3, 6
_AS_GOOD = 0.6
"""A cue competes from this share of the best score. Embeddings get higher ones than words can."""
_NEARLY_LIKE = 0.6
_ROUNDS_FOR_KEPT = 3


def fit_pictures(
    host: Host, codec: Codec, library: Library, pictures: Pictures, name: str, kind: str,
    settings: Settings | None = None, size: tuple[int, int] | None = None,
    progress: Progress = no_progress, status: Status = no_status, keep: Pictures | None = None,
    image_model: ImageModel | None = None,
) -> PictureFit:  # fmt: skip
    """`name` is a label, which no prompt has. `keep` are pictures of what must survive."""
    label, keep, started = label_of(name), keep or Pictures(), time.monotonic()
    digests, kept_digests = pictures.digests, keep.digests
    if {*digests} & {*kept_digests}:
        raise EraserError("A picture is both to be erased and to be kept. Take it out of one.")
    settings, notes = _with_meaning(settings or Settings())
    size = size or default_size(host.architecture.family, host.native_size, AUTO, settings)
    fitter = _PictureFitter(host, codec, library, kind, settings, size, progress, status)
    context, cache = fitter.context, FitCache(library, ERASER)
    inputs = [VERSION, digests, kept_digests, image_model and image_model.identity]
    inputs += [settings.descriptions, *AutoFitter(context).identity()]
    key = digest([FitKeys(context, AUTO, inputs).of(Concept(()))[0], label.name])
    held, studied = _split(pictures.images)
    warnings = (*pictures.notes, *keep.notes, *notes)
    fit = PictureFit(
        context.recipe, {}, warnings, AUTO.name, picture_rows=picture_rows(context), concept=label,
        given=len(pictures.images), studied=len(studied), held_out=len(held),
    )  # fmt: skip
    for file, found in cache.find(key):
        if isinstance(found, Eraser):
            made, outcomes = found.provenance, {label: Outcome(found, file, None)}
            likeness, words = made.figures.get(LIKENESS, 0.0), made.words
            return replace(fit, outcomes=outcomes, likeness=likeness, words=words, cues=words)

    library.require_writable()
    fitter.given, fitter.kept = pictures, keep
    cues, eraser, likeness = fitter.run(studied, held, keep.images[:MOST_PICTURES], image_model)
    context.tracker.finish()
    fit = replace(
        fit, likeness=likeness, words=tuple(filterfalse(is_embedding, cues)), cues=cues,
        embeddings=fitter.host.embeddings, seconds=time.monotonic() - started,
        rows=sum(each.rows.own for each in fitter.contexts),
        shared_rows=sum(each.rows.shared for each in fitter.contexts),
    )  # fmt: skip
    if not eraser:
        return fit
    made = replace(
        eraser.provenance, key=key, base_key="", rows=fit.rows, pictures=fit.given, words=fit.words
    )
    eraser = replace(eraser, concept=label, provenance=made)
    return replace(fit, outcomes={label: Outcome(eraser, cache.store(eraser), fit.seconds)})


def label_of(name: str) -> Concept:
    """The whole of what was typed, commas and all."""
    if not (found := parse_concepts(in_quotes(" ".join(name.split())), "the name")):
        raise EraserError("The name is empty. Type a label for the eraser, such as 'my style'.")
    return found[0]


class _PictureFitter:
    """The search knows no concept yet, so the fit that follows has a context of its own."""

    def __init__(
        self, host: Host, codec: Codec, library: Library, kind: str, settings: Settings,
        size: tuple[int, int], progress: Progress, status: Status,
    ) -> None:  # fmt: skip
        self.host, self._codec, self._library = EmbeddedHost(host), codec, library
        self.given, self.kept = Pictures(), Pictures()
        self._settings, self._label = settings, "what the pictures share"
        tracker = ProgressTracker(progress, lambda text: status(self._plainly(text)))
        bare = replace(settings, descriptions="")
        self.contexts, self._concept = list[FitContext](), Concept(())
        self.context = self._opened(
            FitContext(self.host.host, library, [], kind, bare, size, tracker)
        )

    def _opened(self, context: FitContext) -> FitContext:
        """Finding a word matters most here, so the whole vocabulary is searched."""
        context.effort = context.effort._replace(words=MOST_WORDS)
        self.contexts.append(context)
        return context

    def run(
        self, studied: Sequence[Image.Image], held: Sequence[Image.Image],
        kept: Sequence[Image.Image], image_model: ImageModel | None,
    ) -> tuple[tuple[str, ...], Eraser | None, float]:  # fmt: skip
        """The cues, any eraser of them, and their likeness to the held-out pictures."""
        context, tracker = self.context, self.context.tracker
        rounds = ROUNDS * (2 if self._settings.effort == THOROUGH else 1)
        rows = Search.rows(rounds) * (2 if kept else 1)
        rows_to_keep = 2 * Search.rows(_ROUNDS_FOR_KEPT) * bool(kept)
        auto = AutoFitter(context)
        tracker.expect(rows + rows_to_keep + HeldOut.rows + auto.rows)
        tracker.begin("Reading the pictures")
        own, references = Views(context, self._encoded(studied)), self._encoded(held)
        against = Views(context, self._encoded(kept)) if kept else None
        auto.paired.neighbours([])
        tracker.begin("Looking for what evokes them", rows + HeldOut.rows)
        hints = self._settings.prompts("descriptions")
        found = Search(context, self.host, own, against).run(rounds, hints)
        keep = ErasedNames([Concept((name,)) for name in context.recipe.keep])
        if not (found := [cue for cue in found if not keep.covers(cue.name)]):
            raise EraserError("All that draws these pictures is in keep. Take it out of keep.")
        cues = self._agreed(found)
        held_out = HeldOut(context, references, cues[0])
        if held_out.likeness < LEAST_LIKENESS:
            nearest = [cue.name for cue in found if cue.score >= _AS_GOOD * found[0].score > 0]
            return tuple(nearest), None, held_out.likeness

        alike = [cue.name for cue in found if cue.name not in cues and not is_embedding(cue.name)]
        if against:
            tracker.begin("Looking for what evokes the pictures to keep", rows_to_keep)
            best = Search(context, self.host, against, own).run(_ROUNDS_FOR_KEPT)[0]
            alike[:0] = [best.name] * (best.score > 0 and best.name not in cues)
        judge = image_model and Judge(image_model, self._codec, references)
        eraser = self._fitted(cues, alike, judge)
        if eraser.provenance.verdict == UNKNOWN:
            return cues, None, held_out.likeness
        return cues, self._judged(eraser, held_out), held_out.likeness

    def _encoded(self, images: Sequence[Image.Image]) -> Tensor:
        context, latents = self.context, []
        (height, width), pixels = context.recipe.size, self._codec.pixels
        for image in images:
            context.rows.check_in()
            picture = framed(
                image, (height * pixels, width * pixels), context.recipe.kind != "style"
            )
            latents.append(self._codec.encode(picture).float())
            if latents[-1].shape != context.host.latent_shape(context.recipe.size):
                raise EraserError(
                    f"The VAE does not belong to {context.host.architecture}. Use the model's own."
                )
            if not latents[-1].isfinite().all():
                raise EraserError("The VAE gives NaN values. Run it in fp32, or try another.")
        return torch.stack(latents)

    def _agreed(self, found: Sequence[Cue]) -> tuple[str, ...]:
        """The best, and those that draw the same. Embeddings count only if no word is good."""
        kind = self.context.recipe.kind
        good = [cue.name for cue in found if _is_good(cue, found[0], kind)] or [found[0].name]
        first, *others = [*filterfalse(is_embedding, good)] or good
        if kind == "object" and first.endswith("s"):  # It may be a plural.
            others += [first[:-cut] for cut in (1, 2) if plural(first[:-cut]) == first]

        def prompts(cue: str) -> list[str]:
            return [self.context.names.survey.carried(cue)] * word_search.PICTURES

        words = {cue: prompts(cue) for cue in others}
        heard = word_search.hear(self.context, prompts(first), prompts(""), words)
        return first, *(cue for cue in words if heard[cue].draws_it)

    def _fitted(self, cues: Sequence[str], alike: Sequence[str], judge: Judge | None) -> Eraser:
        search, self._concept = self.context, Concept(tuple(cues))
        how = search.recipe.kind, self._settings, search.recipe.size, search.tracker, judge
        context = self._opened(
            FitContext(search.host, self._library, [self._concept], *how, self._codec)
        )
        looks = context.part(LookMaker)
        looks.given, looks.kept = self.given.images, self.kept.images
        context.names.alike = list(filterfalse(context.erased.covers, alike))
        fitter = AutoFitter(context)
        store = FitStore(context, None, [self._concept], AUTO, fitter.identity())
        fitter.fit_list(store, search.tracker)
        eraser: Eraser = store.outcomes[self._concept].eraser
        return eraser

    def _judged(self, eraser: Eraser, held_out: HeldOut) -> Eraser:
        """With its verdict beside the held-out pictures, and no embedding's name left in it."""
        made, cues = eraser.provenance, eraser.concept.names
        figures = {**made.figures, LIKENESS: held_out.likeness}
        figures |= held_out.left(self.contexts[-1], cues, Bank([BankMember(eraser)]))
        hit = ("the pictures to keep" if is_embedding(name) else name for name in made.also_hit)
        verdict = Finding(figures).verdict
        if verdict == ERASED and all(map(is_embedding, cues)):
            verdict = UNCHECKED  # No prompt that anyone could type has been tried.
        made = replace(
            made, figures=figures, verdict=verdict, also_hit=tuple(hit),
            anchors=tuple(filterfalse(is_embedding, made.anchors)),
            embeddings=made.embeddings + sum(map(is_embedding, cues)),
        )  # fmt: skip
        return replace(eraser, provenance=made)

    def _plainly(self, status: str) -> str:
        if not self._concept.names:
            return status
        status = status.replace(f"{self._concept} (1 of 1)", self._label)
        return status.replace(f"what {self._concept.name} looks like", "what they look like")


def _is_good(cue: Cue, best: Cue, kind: str) -> bool:
    """A thing's pull is too noisy to choose by."""
    like = kind != "style" or likeness_of(cue.pull, kind) >= _NEARLY_LIKE
    return like and cue.score >= _AS_GOOD * best.score


def _split(images: Sequence[Image.Image]) -> tuple[Sequence[Image.Image], Sequence[Image.Image]]:
    """Those to hold out, and those to study. Their order is as good as random."""
    count = min(max(1, round(_HELD_OUT * len(images))), _MOST_HELD_OUT)
    return images[:count], images[count:][:MOST_PICTURES]


def _with_meaning(settings: Settings) -> tuple[Settings, list[str]]:
    if settings.effort != QUICK and settings.reach != NAME:
        return settings, []
    effort = NORMAL if settings.effort == QUICK else settings.effort
    reach = MEANING if settings.reach == NAME else settings.reach
    note = "The effort quick and the reach name go by a name alone, so they were not used."
    return replace(settings, effort=effort, reach=reach), [note]
