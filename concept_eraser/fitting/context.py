"""What the fits and checks of one list have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from ..concepts.descriptions import described
from ..concepts.efforts import EFFORTS, NORMAL
from ..concepts.lists import Concept
from ..concepts.neighbours import ErasedNames, refuse_conflicts
from ..concepts.recipe import make_recipe
from ..concepts.settings import Settings
from ..files.library import Library
from ..models.families import FAMILIES
from ..models.pictures import Codec, Judge
from ..models.protocol import Host
from ..models.sampling import Sampler
from ..progress import ProgressTracker
from .encodings import Encodings
from .model_cache import ModelCache
from .names import NameRanker
from .pools import PoolSurvey
from .prompts import PromptWriter
from .rows import RowCounter
from .tokens import TextTokens

T = TypeVar("T")


class FitContext:
    """A model, a list and its settings, with the helpers that every method draws on.

    The helpers compute nothing until they are asked, and keep what they can in the library's cache.
    """

    def __init__(
        self,
        host: Host,
        library: Library,
        erased: Sequence[Concept],
        kind: str,
        settings: Settings,
        size: tuple[int, int] | None = None,
        tracker: ProgressTracker | None = None,
        judge: Judge | None = None,
        codec: Codec | None = None,
    ) -> None:
        """`size` is the latent's height and width."""
        self.tracker, self.judge, self.codec = tracker or ProgressTracker(), judge, codec
        self.library = library
        self.effort = EFFORTS[settings.effort or NORMAL]
        self.host, self.settings, self.erased = host, settings, ErasedNames(erased)
        default_cfg = FAMILIES[host.architecture.family].cfg
        self.recipe = make_recipe(kind, settings, size or host.native_size, default_cfg)
        refuse_conflicts(self.recipe, self.erased)
        self.descriptions = described(settings.prompts("descriptions"), erased)
        self.fingerprint = host.fingerprint()
        self.rows = RowCounter(self.tracker.advance, self.tracker.encoded)
        self.cache = ModelCache(host, self.fingerprint, library)
        self.encodings = Encodings(host, self.cache, self.rows)
        self.tokens = TextTokens(host, self.encodings)
        survey = PoolSurvey(
            self.sampler(2, 0, shared=True), self.recipe, self.effort, self.cache, self.encodings
        )
        self.names = NameRanker(host, self.recipe, self.erased, survey, bool(settings.pool))
        self.prompts = PromptWriter(
            host, self.recipe, settings, self.erased, self.names, self.tokens
        )
        self._parts: dict[object, Any] = {}

    def part(self, kind: Callable[[FitContext], T]) -> T:
        """The one helper of this class that the list's fits and checks share."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        return cast(T, self._parts[kind])

    def sampler(self, steps: int, seed: int, shared: bool = False) -> Sampler:
        """Its rows are counted. The setting `steps` overrides the number given here."""
        count = self.rows.count_shared if shared else self.rows.count
        sigmas = self.host.sigmas(self.settings.steps or steps)
        size, cfg = self.recipe.size, self.recipe.cfg
        return Sampler(self.host, size, sigmas, cfg, seed, count, encoder=self.encodings.of)
