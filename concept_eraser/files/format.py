"""Erasers to safetensors and back. docs/file-format.md describes the layout."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..concepts.lists import MAX_CONCEPTS, abridged
from ..edits.gated.eraser import Eraser
from ..edits.gated.registry import gate_type_of
from ..edits.sieve.sieve import Sieve
from ..errors import EraserError
from ..models.families import FAMILIES
from .credits import NO_AUTHOR, Credits
from .header import ERASER, PREFIX, SIEVE, Header, damaged, read_header, unreadable
from .records import RECORDS, decode_records
from .tensors import assemble, disassemble

_CHECKSUM = "modelspec.hash_sha256"
_BLANK_CHECKSUM = "0x" + "0" * 64
_NAMES_IN_HEADER = 50
_SETTINGS_IN_HEADER = 16_000
_DESCRIPTIONS = {ERASER: "A gated eraser of", SIEVE: "A weight edit that erases"}

T = TypeVar("T")


def encode(erasers: Sequence[Eraser], credits: Credits | None = None) -> bytes:
    """A file's bytes. Several erasers, for one architecture, make a bundle."""
    if not 0 < len(erasers) <= MAX_CONCEPTS:
        raise EraserError(f"A file holds 1 to {MAX_CONCEPTS:,} erasers, not {len(erasers):,}.")
    architecture = erasers[0].architecture
    for eraser in erasers:
        eraser.require(architecture, f"'{eraser.concept.name}'")
    tensors = disassemble(erasers)
    try:
        assemble(tensors)
    except ValueError as fault:
        raise EraserError(f"'{erasers[0].concept.name}' cannot be saved: {fault}.") from None

    # The lowest version that can hold them, so that older installs read what they can.
    version = max(gate_type_of(eraser).version for eraser in erasers)
    return sealed(tensors, summary(erasers, ERASER, version) | (credits or Credits()).metadata())


def load(path: Path) -> tuple[Eraser, ...]:
    """A file's erasers, after every check that the file alone allows."""
    return opened(path, ERASER, assemble)


def load_records(path: Path) -> list[Eraser]:
    """A file's erasers without their tensors, which stay unread and unchecked."""
    read_header(path)
    with _reading(path), safe_open(str(path), framework="pt") as file:
        return [record.eraser for record in decode_records(file.get_tensor(RECORDS))]


def with_credits(path: Path, credits: Credits) -> bytes:
    """The same file with more in its header."""
    header, data = read_header(path, None), path.read_bytes()
    index = json.loads(data[8 : header.data_start])
    index["__metadata__"] |= credits.metadata()
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data[header.data_start :]


def same_file(first: Path, second: Path) -> bool:
    """Whether the second is sound, and has the first's metadata and so its tensors."""
    with suppress(ValueError, OSError):
        if (header := read_header(second, None)).metadata == read_header(first, None).metadata:
            _verify(second, header)
            return True
    return False


def sealed(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    """A safetensors file that carries its tensors' checksum."""
    data = save(tensors, metadata | {_CHECKSUM: _BLANK_CHECKSUM})
    start = 8 + int.from_bytes(data[:8], "little")
    body = memoryview(data)[start:]
    blank, real = (f'"{_CHECKSUM}":"{v}"'.encode() for v in (_BLANK_CHECKSUM, checksum([body])))
    return data[:start].replace(blank, real) + body


def opened(path: Path, file_type: str, build: Callable[[dict[str, Tensor]], T]) -> T:
    """What `build` makes of a sound file's tensors. It says what is wrong with a ValueError."""
    header = read_header(path, file_type)
    with _reading(path), ThreadPoolExecutor(1) as pool:
        verified = pool.submit(_verify, path, header)
        with safe_open(str(path), framework="pt") as file:
            tensors = {name: _copy(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        built = build(tensors)
        verified.result()
    return built


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from error
    except (SafetensorError, RuntimeError) as error:
        raise damaged(path, f"it is not valid safetensors ({error})") from None
    except ValueError as fault:
        raise damaged(path, str(fault)) from None


def checksum(blocks: Iterable[bytes | memoryview]) -> str:
    state = hashlib.sha256()
    for block in blocks:
        state.update(block)
    return "0x" + state.hexdigest()


def _copy(tensor: Tensor) -> Tensor:
    """So that nothing keeps the file mapped, which would lock it on Windows."""
    if tensor.dtype in (torch.float16, torch.float32):
        return torch.from_numpy(tensor.numpy().copy())  # NumPy asks for huge pages: twice as fast.
    return tensor.clone()


def _verify(path: Path, header: Header) -> None:
    with path.open("rb") as file:
        file.seek(header.data_start)
        if checksum(iter(lambda: file.read(2**20), b"")) != header.metadata.get(_CHECKSUM):
            raise ValueError("its tensors do not match their checksum")


def summary(erasers: Sequence[Eraser | Sieve], file_type: str, version: int) -> dict[str, str]:
    """A summary of the records, for whatever reads headers only."""

    def shared(values: Iterable[str]) -> str:
        return distinct.pop() if len(distinct := set(values)) == 1 else "mixed"

    first, names = erasers[0], [eraser.concept.name for eraser in erasers[:_NAMES_IN_HEADER]]
    architecture = first.architecture
    family = FAMILIES.get(architecture.family)
    base = family.modelspec if family else architecture.family
    title = abridged(names, 1, len(erasers))
    settings = shared(json.dumps(eraser.provenance.settings) for eraser in erasers)
    own = {
        "format": str(version),
        "type": file_type,
        "count": str(len(erasers)),
        "concepts": json.dumps(names, ensure_ascii=False),
        "kind": shared(eraser.kind for eraser in erasers),
        "method": shared(eraser.method for eraser in erasers),
        "settings": settings if len(settings) <= _SETTINGS_IN_HEADER else "see records",
        "family": architecture.family,
        "context_width": str(architecture.context_width),
        "checkpoint": shared(eraser.provenance.checkpoint for eraser in erasers),
        "verdict": shared(eraser.provenance.verdict for eraser in erasers),
        "key": first.provenance.key if len(erasers) == 1 else "",
        "base_key": first.provenance.base_key if len(erasers) == 1 else "",
    }
    return {PREFIX + name: value for name, value in own.items()} | {
        "modelspec.sai_model_spec": "1.0.0",
        "modelspec.architecture": f"{base}/concept-{file_type}",
        "modelspec.implementation": "concept-eraser",
        "modelspec.title": f"{file_type.title()}: {title}",
        "modelspec.description": f"{_DESCRIPTIONS[file_type]} {title}, for Concept Eraser.",
        "modelspec.author": NO_AUTHOR,
        "modelspec.date": max(eraser.provenance.created for eraser in erasers),
    }
