"""Tells the editor what happened to each picture, and takes the user's marks on them."""

from __future__ import annotations

import base64
import io
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from ..concept_eraser.edits.edit import Edit
from ..concept_eraser.edits.redrawing import Kept
from ..concept_eraser.edits.seen import CLEAR, ERASED, Seen
from ..concept_eraser.edits.subjects import subject_of
from ..concept_eraser.errors import EraserError
from ..concept_eraser.files.marks import Marks
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.hosts.comfyui.looking import Looked, watched
from ..concept_eraser.looks.lookout import Lookout, Sighting
from .library_routes import Query

_REMEMBERED = 512
_THUMBNAIL = 96
_ANSWERS = {"true": True, "false": False, "": None}


class _Markable(NamedTuple):
    features: Tensor
    concepts: Sequence[str]


_markable: dict[str, _Markable] = {}
"""The latest pictures, by ids that only the editor which drew them was sent."""


def with_news(model: Any, edit: Edit, node: Any) -> Any:
    """A clone whose samplers look for the edit's concepts, and report to the node's card."""
    names = dict.fromkeys(map(subject_of, edit.looked_for))
    listener = partial(_announce, node.hidden.unique_id, names)
    return watched(model, edit.looked_for, edit.checkpoint, listener) if names else model


def mark(query: Query, body: bytes) -> Any:
    picture, concept = _markable.get(query.get("picture", "")), query.get("concept", "")
    if picture is None:
        raise EraserError("That picture is no longer remembered. Draw it again, and then mark it.")
    if concept not in picture.concepts:
        raise EraserError(f"That picture was not looked at for '{concept:.200}'.")
    if query.get("shows", "") not in _ANSWERS:
        raise EraserError("The request's shows must be true, false or empty.")
    Marks(services.library().home).set(
        concept, [picture.features], _ANSWERS[query.get("shows", "")]
    )
    return {}


def _announce(node_id: str, names: dict[str, None], looked: Looked) -> None:
    kinds = looked.lookout.kinds if isinstance(looked.lookout, Lookout) else {}
    concepts, seen = (
        [name for name in names if name in kinds],
        [s.about(names) for s in looked.seen],
    )
    pairs = zip(seen, looked.kept, strict=True)
    pictures = [_picture(one, kept, concepts, kinds) for one, kept in pairs]
    samplers = {"sampler": looked.sampler, "replaces": looked.earlier}
    services.announce(
        "seen", {"node": node_id, **samplers, "concepts": concepts, "pictures": pictures}
    )
    services.log(list(dict.fromkeys(str(s) for s in seen if s.status not in (CLEAR, ERASED))))


def _picture(
    seen: Seen, kept: Kept[Any], concepts: Sequence[str], kinds: dict[str, str]
) -> dict[str, Any]:
    told = {**vars(seen), "status": seen.status, "text": str(seen)}
    if seen.withheld:
        return told
    told["id"] = kept.last and _remembered(kept.last, concepts)
    if kept.first and kept.first is not kept.last:
        # Nobody else sees a first try, so the rules would never get to withhold it.
        explicit = any(kinds[name] == "explicit" for name in kept.first.seen)
        hidden = explicit or services.rule_book().path is not None
        thumbnail = None if hidden else _as_address(kept.first.small)
        told["first"] = {"id": _remembered(kept.first, concepts), "thumbnail": thumbnail}
    return told


def _remembered(sighting: Sighting, concepts: Sequence[str]) -> str:
    _markable[key := secrets.token_hex(16)] = _Markable(sighting.features, concepts)
    for oldest in list(_markable)[:-_REMEMBERED]:
        del _markable[oldest]
    return key


def _as_address(picture: Image.Image) -> str:
    picture.resize((_THUMBNAIL, _THUMBNAIL)).save(data := io.BytesIO(), "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
