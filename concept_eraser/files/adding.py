"""Adds sound files to a library, one at a time or from a zip."""

from __future__ import annotations

import shutil
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ..concepts.lists import MAX_CONCEPTS
from ..errors import EraserError
from . import tidying
from .folders import is_listed, stamp_of
from .format import same_file
from .header import MAX_FILE_BYTES, DamagedError, read_header
from .library import Library, read_fitted
from .names import SUFFIX, portable_names
from .reading import CHECKSUM

NEW, THERE, REPLACED = "new", "already there", "replaced a damaged file"
SPARE_BYTES = 2**28


class Added(NamedTuple):
    """What became of one file."""

    name: str
    type: str
    outcome: str


class Intake:
    """It lists the library once, however many files it is given."""

    def __init__(self, library: Library) -> None:
        self._library, self._files = library, library.files()
        self._by_content = defaultdict(list)
        for name, path in self._files.items():
            self._by_content[checksum_of(path)].append(name)

    def add(self, path: Path, folder: str = "") -> Added:
        """A copy elsewhere does not count for a `folder`, which may be picked as a whole."""
        read_fitted(path)
        file_type, prefix = read_header(path, None).get("type"), _prefix(folder)
        for name in self._by_content[checksum_of(path)]:
            if name.startswith(prefix) and same_file(path, self._files[name]):
                return Added(name, file_type, THERE)
        wanted = prefix + next(portable_names(path.name))
        self._library.require_unreserved((self._library.home / wanted).parent)
        replaced = self._cleared(wanted)
        name = self._library.adopt(
            path, (prefix + n for n in portable_names(path.name)), self._files
        )
        self._files[name] = self._library.home / name
        self._by_content[checksum_of(path)].append(name)
        return Added(name, file_type, REPLACED if replaced and name == wanted else NEW)

    def add_zip(self, path: Path) -> tuple[list[Added], list[str]]:
        """Into a folder of its name. Also gives what was left out, and why."""
        added, notes, scratch = [], [], path.parent / "member"
        with _opened(path) as archive:
            for member in _members(archive, path):
                *folders, name = PureWindowsPath(member.filename).parts
                folders = folders[1:] if folders[:1] == [path.stem] else folders
                try:
                    if not is_listed(name):
                        raise EraserError(f"'{name:.80}' is not a {SUFFIX} file.")
                    scratch.mkdir(exist_ok=True)
                    own = scratch / next(portable_names(name))
                    with archive.open(member) as source, own.open("wb") as target:
                        shutil.copyfileobj(source, target)
                    added.append(self.add(own, "/".join([path.stem, *folders])))
                except EraserError as error:
                    notes.append(str(error))
                except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError) as error:
                    notes.append(f"'{name:.80}' cannot be unpacked: {error!s:.200}")
                shutil.rmtree(scratch, ignore_errors=True)
        if not added:
            raise EraserError(" ".join([f"'{path.name}' holds no eraser or sieve.", *notes[:5]]))
        return added, notes

    def _cleared(self, name: str) -> bool:
        """Whether a damaged file had this name. It goes to the trash."""
        try:
            if name in self._files:
                read_fitted(self._files[name])
        except DamagedError:
            with suppress(EraserError):
                tidying.remove(self._library, [name])
                del self._files[name]
                for names in self._by_content.values():
                    names[:] = [each for each in names if each != name]
                return True
        except EraserError:
            pass  # It may be from a newer version, or not ours at all.
        return False


def checksum_of(path: Path) -> str:
    """What its header says of its tensors, or nothing."""
    return _checksum(path, stamp_of(path))


@lru_cache(2**17)
def _checksum(path: Path, stamp: tuple[int, ...]) -> str:
    with suppress(EraserError):
        return read_header(path, None).metadata.get(CHECKSUM, "")[:80]
    return ""


def _prefix(folder: str) -> str:
    parts = (part for part in PureWindowsPath(folder).parts[:7] if part.strip("./\\"))
    return "".join(f"{next(portable_names(part)).removesuffix(SUFFIX)}/" for part in parts)


def _opened(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise EraserError(f"'{path.name}' is not a whole zip file. Get it again.") from None


def _members(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    """Hidden ones are left out, such as those that macOS adds."""
    files = (member for member in archive.infolist() if member.filename and not member.is_dir())
    members = [m for m in files if not PureWindowsPath(m.filename).name.startswith(".")]
    size = sum(member.file_size for member in members if is_listed(member.filename))
    if len(members) > MAX_CONCEPTS or size > MAX_FILE_BYTES:
        raise EraserError(
            f"'{path.name}' holds too much: the limits are {MAX_CONCEPTS:,} files and "
            f"{MAX_FILE_BYTES // 2**30} GiB. Split it."
        )
    if shutil.disk_usage(path).free < size + SPARE_BYTES:
        raise EraserError(f"There is no room to unpack '{path.name}'. Free some disk space.")
    return members
