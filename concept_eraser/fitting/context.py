"""What the fits and checks of one list have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..concepts.descriptions import described
from ..concepts.lists import Concept
from ..concepts.neighbours import ErasedNames, refuse_conflicts
from ..concepts.recipe import make_recipe
from ..concepts.settings import Settings
from ..files.library import Library
from ..models.families import FAMILIES
from ..models.protocol import Host
from ..models.sampling import Sampler
from .model_cache import ModelCache
from .names import NameRanker
from .prompts import PromptWriter
from .rows import RowCounter
from .tokens import TextTokens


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
        on_rows: Callable[[int], None] = lambda rows: None,
    ) -> None:
        """`size` is the latent's height and width, and `on_rows` is as for `RowCounter`."""
        self.host, self.settings, self.erased = host, settings, ErasedNames(erased)
        default_cfg = FAMILIES[host.architecture.family].cfg
        self.recipe = make_recipe(kind, settings, size or host.native_size, default_cfg)
        refuse_conflicts(self.recipe, self.erased)
        self.descriptions = described(settings.prompts("descriptions"), erased)
        self.fingerprint = host.fingerprint()
        self.rows = RowCounter(on_rows)
        self.cache = ModelCache(host, self.fingerprint, library)
        self.tokens = TextTokens(host, self.cache, self.rows)
        self.names = NameRanker(
            host, self.recipe, self.erased, self.cache, self.rows, bool(settings.pool)
        )
        self.prompts = PromptWriter(
            host, self.recipe, settings, self.erased, self.names, self.tokens
        )

    def sampler(self, steps: int, seed: int, shared: bool = False) -> Sampler:
        """Its rows are counted. The setting `steps` overrides the number given here."""
        count = self.rows.count_shared if shared else self.rows.count
        sigmas = self.host.sigmas(self.settings.steps or steps)
        return Sampler(self.host, self.recipe.size, sigmas, self.recipe.cfg, seed, count)
