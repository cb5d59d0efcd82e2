"""The house rules' look at what a web UI is given, and at what it saves or sends.

Face restoration, other extensions and the Extras tab change a picture after it was sampled. The
host only logs an error in these callbacks, so a picture that cannot be looked at is withheld.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

import numpy as np
from modules import scripts_postprocessing, shared
from PIL import Image

from ..hosts.webui.services import rule_book, show_status
from ..rules.placeholder import placeholder
from ..rules.screen import Screen
from .ruling import job_of

_DEEPEST = 4


def screen_for(p: Any) -> Screen | None:
    """None if there are no rules."""
    if (now := rule_book().in_force()) is None:
        return None
    _stop_previews()
    return Screen(now, job_of(p), status=show_status)


def uploads_of(p: Any) -> list[Image.Image]:
    """Those of img2img, and any that a script such as ControlNet was given."""
    given = [getattr(p, "init_images", None), getattr(p, "script_args", None)]
    return list(_pictures_in(given, _DEEPEST))


def screened(picture: Any, p: Any = None) -> Any:
    """The picture, or a placeholder if the rules withhold it."""
    if rule_book().path is None or not (found := list(_pictures_in(picture, 0))):
        return picture
    try:
        if not ((screen := screen_for(p)) and screen.withheld(found)[0]):
            return picture
    except Exception:
        logging.exception("Concept Eraser: the house rules could not look at a picture.")
    if hasattr(p, "comment"):
        p.comment("Concept Eraser: a picture was withheld by this machine's house rules.")
    return placeholder(*found[0].size)


def before_saving(saved: Any) -> None:
    """For `on_before_image_saved`."""
    saved.image = screened(saved.image, saved.p)


def screen_extras() -> None:
    """Wrap the Extras tab's runner, once. A script of ours there could be switched off."""
    runner = scripts_postprocessing.ScriptPostprocessingRunner
    if getattr(run := runner.run, __name__, False):
        return

    @wraps(run)
    def running(self: Any, picture: Any, *more: Any, **named: Any) -> Any:
        result = run(self, picture, *more, **named)
        for each in (picture, *getattr(picture, "extra_images", ())):
            each.image = screened(each.image)
        return result

    setattr(running, __name__, True)
    runner.run = running


def _pictures_in(value: Any, depth: int) -> Iterator[Image.Image]:
    if isinstance(value, Image.Image):
        yield value
    elif isinstance(value, np.ndarray):
        if value.dtype == np.uint8 and value.shape[2:] in ((3,), (4,)) and value.size:
            yield Image.fromarray(value)
    elif depth:
        if is_dataclass(value) or hasattr(value, "image"):
            value = getattr(value, "__dict__", {})
        parts = list(value.values()) if isinstance(value, dict) else value
        for part in parts if isinstance(parts, (list, tuple)) else ():
            yield from _pictures_in(part, depth - 1)


def _stop_previews() -> None:
    """A live preview shows a picture before anyone has looked at it. All go through one method."""
    state = shared.state
    if "assign_current_image" not in vars(state):
        assign = state.assign_current_image
        state.assign_current_image = lambda image: None if rule_book().path else assign(image)
