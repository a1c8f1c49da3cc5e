"""Finished tasks on disk, so that a run can go on after an interruption."""

import hashlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from shiftbayes.errors import InputError
from shiftbayes.seeds import resolve_seed
from shiftbayes.tasks.packing import unpack
from shiftbayes.versions import versions

Checkpoint = str | os.PathLike[str] | None


class Shelf:
    """A folder inside `checkpoint`, for the run that `identity` describes in plain values.

    Each run has its own, named for its identity and seed, so one run never takes another's work.

    Attributes:
        seed: The one given; otherwise that of an unfinished run, or a fresh one.
    """

    def __init__(self, checkpoint: Path, identity: Any, seed: int | None) -> None:
        text = json.dumps([identity, versions()], sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        begun = [int(name[1]) for name in _runs(checkpoint) if name[0].startswith(digest)]
        self.seed = resolve_seed(min(begun) if seed is None and begun else seed)
        self._folder = checkpoint / f"{digest}-{self.seed}"

    def __contains__(self, name: str) -> bool:
        return zipfile.is_zipfile(self._path(name))

    def __getitem__(self, name: str) -> Any:
        try:
            return unpack(self._path(name).read_bytes())
        except (OSError, zipfile.BadZipFile):
            raise InputError(
                f"{self._path(name)} is damaged or gone. Delete it, and run again."
            ) from None

    def put(self, name: str, packed: bytes) -> None:
        """A kill leaves the file whole or absent."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            scratch = self._folder / f".{name}.{os.getpid()}.part"
            scratch.write_bytes(packed)
            scratch.replace(self._path(name))
        except OSError as error:
            raise InputError(
                f"Cannot write to {self._folder}: {error.strerror or error}. Make room, or choose "
                "another place."
            ) from None

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            self._path(name).unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.npz"


def clear(checkpoint: Path, seed: int) -> None:
    """Remove the work of the runs with this seed, and the folder if nothing else is in it."""
    for name in _runs(checkpoint):
        if int(name[1]) == seed:
            shutil.rmtree(checkpoint / name[0], ignore_errors=True)
    with suppress(OSError):
        checkpoint.rmdir()


def _runs(checkpoint: Path) -> list[re.Match[str]]:
    names = (re.fullmatch(r"[0-9a-f]{16}-(\d+)", path.name) for path in checkpoint.glob("*"))
    return list(filter(None, names))
