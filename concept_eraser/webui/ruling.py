"""What the house rules need to know of a web UI's job."""

from __future__ import annotations

from typing import Any

from modules import shared

from ..errors import EraserError
from ..hosts.webui.models import adapter_for
from ..hosts.webui.services import jobs_around, rule_book
from ..models.families import Architecture
from ..rules.watch import Job, Watch

_JOB = "concept_eraser_ruled"


def is_ruled() -> bool:
    """It cannot fail: broken rules count, and say so once the job is guarded."""
    if rule_book().path is None:
        return False
    try:
        adapter_for(shared.sd_model)
    except EraserError:
        try:
            require_allowed()
        except EraserError:
            return True
        return False
    return True


def require_allowed() -> None:
    """For a model that erasers do not work on. It goes by the host's own name for it."""
    if now := rule_book().in_force():
        now.require_allowed(type(shared.sd_model).__name__)


def watch_for(p: Any, model: Architecture) -> Watch | None:
    """A hit is logged once for a job, with its hires pass and any job within it."""
    if (now := rule_book().in_force()) is None:
        return None
    outer = (*jobs_around(p), p)[0]
    who = {"client": getattr(outer, "user", None) or "", "job": shared.state.job_timestamp}
    watch = Watch(now, model, vars(outer).setdefault(_JOB, Job(who)))
    return watch if watch.bank.members else None


def steers_from_negative(p: Any, hires: bool) -> bool:
    """A low CFG, or low weights on the parts of an AND, would draw the negative prompt."""
    cfg = getattr(p, "hr_cfg", p.cfg_scale) if hires else p.cfg_scale
    prompts = getattr((hires and getattr(p, "hr_c", None)) or p.c, "batch", ())
    return all(cfg * sum(part.weight for part in parts) >= 1 for parts in prompts) and cfg >= 1
