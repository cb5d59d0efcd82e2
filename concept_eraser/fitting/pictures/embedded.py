"""Gives embeddings names, so that a fit can put them in its prompts as it does words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor

from ...models.fingerprint import digest
from ...models.protocol import Conditioning, Host
from ..meaning.embedding_search import TOKENS

_FIRST = 0xE000
_NAME = re.compile("<([\ue000-\uf8ff])>")
"""It has no letters, so no gate opens on its spelling, and it has no other spellings."""
_STAND_IN = "a"
_REMEMBERED = 8


def is_embedding(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


class EmbeddedHost:
    """A host whose prompts can name embeddings. These replace tokens of the encoder's output."""

    def __init__(self, host: Host, embeddings: Sequence[Tensor] = ()) -> None:
        self._host, self.embeddings = host, list(embeddings)
        self._latest: dict[str, Conditioning] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    @property
    def host(self) -> Host:
        return cast(Host, self)

    def name(self, embedding: Tensor) -> str:
        """For [TOKENS, width]."""
        self.embeddings.append(embedding)
        return f"<{chr(_FIRST + len(self.embeddings) - 1)}>"

    def weighted(self, phrase: str, weight: float) -> str:
        return phrase if is_embedding(phrase) else self._host.weighted(phrase, weight)

    def identify(self, prompt: str) -> str:
        own, names = self._host.identify(_typed(prompt)), _NAME.findall(prompt)
        return digest([own, names]) if names else own

    def end_of(self, prompt: str) -> int:
        return self._host.end_of(_typed(prompt))

    def second_end_of(self, prompt: str) -> int | None:
        return self._host.second_end_of(_typed(prompt))

    def embed(self, prompt: str, encoded: Conditioning | None = None) -> Tensor:
        return self._host.embed(_typed(prompt), encoded or self.encode(prompt))

    def encode(self, prompt: str) -> Conditioning:
        return self.encode_all([prompt])[0] if _NAME.search(prompt) else self._host.encode(prompt)

    def encode_all(self, prompts: Sequence[str]) -> list[Conditioning]:
        """A search tries many embeddings in one prompt, which is encoded once."""
        typed = {prompt: _typed(prompt) for prompt in prompts}
        new = [text for text in dict.fromkeys(typed.values()) if text not in self._latest]
        encoded = self._latest | dict(
            zip(new, self._host.encode_all(new) if new else (), strict=True)
        )
        self._latest |= {text: encoded[text] for prompt, text in typed.items() if text != prompt}
        self._latest = dict(list(self._latest.items())[-_REMEMBERED:])
        return [self._filled(prompt, encoded[typed[prompt]]) for prompt in prompts]

    def _filled(self, prompt: str, encoded: Conditioning) -> Conditioning:
        text = encoded["cond"].clone()
        for name in _NAME.finditer(prompt):
            for count, token in enumerate(self.embeddings[ord(name[1]) - _FIRST], 1):
                end = self.end_of(prompt[: name.start()] + f" {_STAND_IN}" * count)
                text[:, min(end, text.shape[1]) - 1] = token.to(text)
        return encoded | {"cond": text}


def _typed(prompt: str) -> str:
    return _NAME.sub(" ".join([_STAND_IN] * TOKENS), prompt)
