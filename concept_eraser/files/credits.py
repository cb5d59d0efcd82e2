"""What a file says about itself for people: who made it, on what terms, and a picture."""

from __future__ import annotations

import base64
import binascii
import io
from collections.abc import Mapping
from dataclasses import dataclass

from PIL import Image

from ..errors import EraserError

PREVIEW = "modelspec.thumbnail"
NO_AUTHOR = "unknown"
"""ModelSpec wants one."""
LIMITS = {"title": 200, "author": 200, "licence": 200, "description": 5_000}

_KEYS = {name: f"modelspec.{name}".replace("licence", "license") for name in LIMITS}
_JPEG, _JPEG_START = "data:image/jpeg;base64,", b"\xff\xd8\xff"
_PREVIEW_SIZE = (384, 256)


@dataclass(frozen=True)
class Credits:
    """The title, author, terms and picture that a file's card shows."""

    title: str = ""
    author: str = ""
    licence: str = ""
    description: str = ""
    preview: Image.Image | None = None

    def metadata(self) -> dict[str, str]:
        """Those that are given, under ModelSpec's names."""
        given: dict[str, str] = {}
        for name, limit in LIMITS.items():
            if len(text := getattr(self, name).strip()) > limit:
                raise EraserError(f"The {name} is over {limit:,} characters long. Shorten it.")
            given |= {_KEYS[name]: text.encode(errors="replace").decode()} if text else {}
        return given | ({PREVIEW: _encoded(self.preview)} if self.preview else {})


def read_credits(metadata: Mapping[str, str]) -> dict[str, str]:
    found = {name: metadata.get(key, "")[: LIMITS[name]] for name, key in _KEYS.items()}
    return found | ({"author": ""} if found["author"] == NO_AUTHOR else {})


def read_preview(metadata: Mapping[str, str]) -> bytes | None:
    """Only ever a JPEG, which cannot hold a script as an SVG can."""
    try:
        data = base64.b64decode(metadata.get(PREVIEW, "").removeprefix(_JPEG), validate=True)
    except (binascii.Error, ValueError):
        return None
    return data if data.startswith(_JPEG_START) else None


def _encoded(picture: Image.Image) -> str:
    small, data = picture.convert("RGB"), io.BytesIO()
    small.thumbnail(_PREVIEW_SIZE)
    small.info.clear()
    small.save(data, "JPEG", quality=85)
    return _JPEG + base64.b64encode(data.getvalue()).decode()
