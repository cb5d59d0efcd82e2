"""What the tab's buttons do: a fit or a check on the loaded checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from modules import shared
from torch import Tensor

from ..concepts.settings import Settings
from ..errors import EraserError
from ..files.checks import remember
from ..files.header import ERASER, SIEVE
from ..files.picks import Pick
from ..files.pictures import read_kept, read_pictures
from ..fitting.check.edited_model import EditedModel
from ..fitting.checking import check_model, verdicts_of
from ..fitting.driver import default_size, fit_concepts
from ..fitting.method import Method
from ..fitting.pictures.fitter import fit_pictures
from ..fitting.registry import DEFAULT_METHOD, method_named
from ..hosts.common.image_models import load_image_model
from ..hosts.common.plain.host import PlainHost
from ..hosts.webui.backbone import WebUiModel
from ..hosts.webui.models import adapter_for, host_for
from ..hosts.webui.services import library, rule_book, with_model
from ..models.families import PIXELS_PER_LATENT
from ..models.pictures import Judge
from ..progress import Progress, Status
from ..reports.heatmap.drawing import to_image
from ..reports.pictures import keep_preview, pictures_report, word_pictures
from ..reports.preview import compare, keep_previews
from ..reports.report import before_and_after, check_report, fit_report
from ..reports.sections import Report, Section
from .edit import edit_for


class InterruptedWorkError(Exception):
    """The user pressed Interrupt."""


class TabResult(NamedTuple):
    """What the tab shows when its work ends."""

    report: str
    pictures: Sequence[Any] = ()
    sections: Sequence[Section] = ()

    @classmethod
    def of(cls, report: Report, pictures: Sequence[Any] = ()) -> TabResult:
        return cls(str(report), pictures, report.sections)


@dataclass(frozen=True)
class TabRequest:
    """What the user filled in on the tab, ready to be fitted or checked."""

    concepts: str
    kind: str
    settings: Settings
    progress: Progress
    status: Status
    loras: str = ""
    width: int = 0
    height: int = 0
    """In pixels. 0 is the default."""
    judge: str = ""

    def fit(self, file_type: str, method: str) -> TabResult:
        def work(sd_model: Any) -> TabResult:
            model, host, size = self._host(sd_model, method_named(method, file_type))
            if now := rule_book().in_force():
                now.require_clear(host, self.settings.replacements(self.kind, method))
            how = self.kind, method, self.settings, size, self._progress, self.status
            fit = fit_concepts(
                file_type, host, library(), self.concepts, *how, None, self._judge(model), model
            )
            if now:  # Its own pictures do not pass through the rules.
                return TabResult.of(fit_report(fit))
            self.status("Drawing before and after.")
            pictures = _side_by_side(model, before_and_after(host, fit, self._progress))
            keep_previews(library(), fit, pictures)
            return TabResult.of(fit_report(fit), list(map(to_image, pictures)))

        return with_model(self.loras, work)

    def fit_pictures(
        self, files: Sequence[Path], to_keep: Sequence[Path], name: str, preview: bool = False
    ) -> TabResult:
        own, keep = read_pictures(files), read_kept(to_keep or None)

        def work(sd_model: Any) -> TabResult:
            model, host, size = self._host(sd_model, method_named(DEFAULT_METHOD, ERASER))
            if now := rule_book().in_force():
                now.require_clear(host, self.settings.replacements(self.kind, DEFAULT_METHOD))
            how = self.settings, size, self._progress, self.status, keep
            fit = fit_pictures(
                host, model, library(), own, name, self.kind, *how, load_image_model(self.judge)
            )
            self.status("Drawing what it found.")
            shown = [] if now else word_pictures(host, model, fit, self._progress)
            if preview:
                keep_preview(library(), fit, shown)
            return TabResult.of(pictures_report(fit), shown)

        return with_model(self.loras, work)

    def check(self, erasers: Sequence[str], sieves: Sequence[str]) -> TabResult:
        picks = [Pick(name) for name in erasers]
        picks += [Pick(name, type=SIEVE) for name in sieves]
        if not picks:
            raise EraserError("Nothing was picked. Pick the erasers or sieves to check.")

        def work(sd_model: Any) -> TabResult:
            model, host, size = self._host(sd_model)
            edit, _ = edit_for(library(), picks, "", model)
            edited_model = EditedModel.of(host, edit.bank, edit.deltas)
            how = self.kind, self.settings, size, self._progress, self.status
            checked = check_model(
                host, edited_model, library(), "", *how, edit.sieves, judge=self._judge(model)
            )
            remember(library().home, model.checkpoint(), verdicts_of(edit.fitted, checked))
            if rule_book().path:
                return TabResult.of(check_report(checked))
            pairs = compare(
                host, edited_model, [(c.prompted, c.recipe) for c in checked], self._progress
            )
            pictures = list(map(to_image, _side_by_side(model, pairs)))
            return TabResult.of(check_report(checked), pictures)

        return with_model(self.loras, work)

    def _host(
        self, sd_model: Any, method: Method | None = None
    ) -> tuple[WebUiModel, PlainHost, tuple[int, int]]:
        model = adapter_for(sd_model)
        usual = model.native_size
        usual = (
            default_size(model.architecture.family, usual, method, self.settings)
            if method
            else usual
        )
        asked = zip((self.height, self.width), usual, strict=True)
        height, width = (int(pixels) // PIXELS_PER_LATENT or native for pixels, native in asked)
        return model, host_for(model, (height, width)), (height, width)

    def _judge(self, model: WebUiModel) -> Judge | None:
        found = load_image_model(self.judge)
        return found and Judge(found, model)

    def _progress(self, done: int, total: int) -> None:
        if shared.state.interrupted:
            raise InterruptedWorkError
        self.progress(done, total)


def _side_by_side(model: WebUiModel, pairs: Sequence[Tensor]) -> list[Tensor]:
    return [torch.cat(list(model.decode(pair)), dim=1) for pair in pairs]
