"""Notes the words of every prompt that ComfyUI encodes, since CONDITIONING does not carry them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeGuard

import comfy.sd
from torch import Tensor

from ...models import transcripts

_LISTENERS = "concept_eraser_listeners"
_encoders: dict[int, tuple[str, Callable[[], Any]]] = {}


class _Chunks(list[Any]):
    """One encoder's tokens. Nodes mix those of several prompts, so each list has its own text."""

    prompt, known = "", 0
    """`known` counts the chunks that the prompt accounts for."""

    def extend(self, more: Iterable[Any]) -> None:
        """Nodes that read BREAK join its parts so."""
        if isinstance(more, _Chunks):
            self.prompt, self.known = f"{self.prompt}\n{more.prompt}", self.known + more.known
        super().extend(more)

    def __iadd__(self, more: Iterable[Any]) -> _Chunks:  # type: ignore[misc]
        self.extend(more)
        return self


def listen() -> None:
    """Wrap the two methods of CLIP that every text node calls. What they return stays the same."""
    clip = comfy.sd.CLIP
    tokenize, encode = clip.tokenize, clip.encode_from_tokens
    if transcripts.note in (listeners := getattr(clip, _LISTENERS, ())):
        return

    @wraps(tokenize)
    def tokenizing(self: Any, text: Any, *more: Any, **options: Any) -> Any:
        tokens = tokenize(self, text, *more, **options)
        if isinstance(text, str) and isinstance(tokens, dict):
            for encoder, chunks in tokens.items():
                if type(chunks) is list:
                    tokens[encoder] = _Chunks(chunks)
                    tokens[encoder].prompt, tokens[encoder].known = text, len(chunks)
        return tokens

    @wraps(encode)
    def encoding(self: Any, tokens: Any, *more: Any, **options: Any) -> Any:
        encoded = encode(self, tokens, *more, **options)
        text = encoded.get("cond") if isinstance(encoded, dict) else encoded
        text = text[0] if isinstance(text, tuple) else text
        each = list(tokens.values()) if isinstance(tokens, dict) else []
        prompts = [c.prompt for c in each if isinstance(c, _Chunks) and c.known == len(c)]
        if prompts and len(prompts) == len(each) and _is_text(text):
            transcripts.note(text, prompt := "\n".join(dict.fromkeys(prompts)))
            _encoders[id(text)] = prompt, weakref.ref(self)
            weakref.finalize(text, _encoders.pop, id(text), None)
        return encoded

    clip.tokenize, clip.encode_from_tokens = tokenizing, encoding
    setattr(clip, _LISTENERS, (*listeners, transcripts.note))


def encoder_of(prompt: str) -> Any:
    """The CLIP that last encoded it, or None. Concatenated prompts go by their last part."""
    noted = reversed(list(_encoders.values()))
    return next((clip() for own, clip in noted if own and prompt.endswith(own)), None)


def _is_text(text: object) -> TypeGuard[Tensor]:
    """Every model's prompts come this way, and those of audio and video may have other shapes."""
    return isinstance(text, Tensor) and text.ndim == 3 and text.numel() > 0 and not text.is_nested
