"""The Erasers page beside the LoRAs', whose cards add tags to the prompt."""

from __future__ import annotations

import base64
import html
from collections.abc import Iterator
from typing import Any

from modules import shared, ui_extra_networks

from ..concepts.lists import abridged
from ..files.credits import read_preview
from ..files.header import read_header
from ..files.names import SUFFIX
from ..hosts.webui.services import library
from ..reports.cards import Card, card_of
from .edit import short_hash

_UNSAFE = {*"<>:\"'&"}
"""A tag cannot hold the first three, and the host puts paths into its page without escaping."""


class ErasersPage(ui_extra_networks.ExtraNetworksPage):
    """A card for each file of the library, among the host's extra networks."""

    def __init__(self) -> None:
        super().__init__("Erasers")

    def refresh(self) -> None:
        """The library is read afresh for every listing."""

    def allowed_directories_for_previews(self) -> list[str]:
        return [str(folder) for folder in (library().home, *library().others)]

    def list_items(self) -> Iterator[dict[str, Any]]:
        for index, (name, path) in enumerate(library().files().items()):
            if item := self._item(name, path, index):
                yield item

    def create_item(self, name: str, index: int | None = None, enable_filter: bool = True) -> Any:
        path = library().files().get(name + SUFFIX)
        return path and self._item(name + SUFFIX, path, index)

    def _item(self, name: str, path: Any, index: int | None) -> dict[str, Any] | None:
        card = card_of(path)
        if card is None or "error" in card or _UNSAFE.intersection(name):
            return None
        stem, base = name[: -len(SUFFIX)], str(path)[: -len(SUFFIX)]
        description = _description(card)
        escaped = getattr(shared.opts, "extra_networks_card_description_is_html", True)
        return {
            "name": stem,
            "filename": str(path),
            "shorthash": short_hash(path),
            "preview": self.find_preview(base) or _own_preview(path, card),
            "description": html.escape(description) if escaped else description,
            "search_terms": [self.search_terms_from_path(str(path)), html.escape(description)],
            "prompt": ui_extra_networks.quote_js(f"<{card['type']}:{stem}:1.0>"),
            "local_preview": f"{base}.preview.{shared.opts.samples_format}",
            "sort_keys": {"default": index, **self.get_sort_keys(str(path))},
        }


def _description(card: Card) -> str:
    names = abridged(card["concepts"], 5, card["count"])
    facts = [card["type"], card["family_title"], card["verdict"], card["author"]]
    return f"{names} ({', '.join(filter(None, facts))})"


def _own_preview(path: Any, card: Card) -> str | None:
    picture = card["preview"] and read_preview(read_header(path, None).metadata)
    return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}" if picture else None
