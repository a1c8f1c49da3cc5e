"""The folder that results go to. Nothing in it is replaced unasked, or left half written."""

import itertools
import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shiftbayes.errors import InputError, listing

FORMAT_VERSION = 1
_REPLACING, _INCOMING = ".replacing", ".incoming"


class ResultFolder:
    """`path`, or if that is None the first of `default`, `default`-2, ... that does not exist.

    Making one checks that results can go there, so that a run is not wasted. `files` names all that
    the command may write, so that none of an earlier run's stays on beside the new ones. The last
    of them is moved into place last, and so marks a complete result.
    """

    def __init__(
        self, path: Path | None, default: str, files: Sequence[str], *, overwrite: bool
    ) -> None:
        if path is None and not overwrite:
            names = (f"{default}-{number}" for number in itertools.count(2))
            path = next(Path(n) for n in itertools.chain([default], names) if not Path(n).exists())
        self.path, self._files, self._overwrite = path or Path(default), files, overwrite
        with self._as_input_errors():
            undo_replacing(self.path)
            self._refuse_to_overwrite()
            nearest = next(
                one for one in (self.path, *self.path.absolute().parents) if one.exists()
            )
            tempfile.TemporaryFile(dir=nearest).close()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a scratch folder, whose files move into place once all are written."""
        with self._as_input_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path, prefix=".writing-") as scratch:
                yield Path(scratch)
                self._refuse_to_overwrite()  # another run may have finished meanwhile
                self._replace_with(Path(scratch))

    def _replace_with(self, scratch: Path) -> None:
        """The earlier files are kept aside until the last step, for `undo_replacing`."""
        new, aside = (
            [name for name in self._files if (scratch / name).exists()],
            self.path / _REPLACING,
        )
        (scratch / _INCOMING).mkdir()
        for name in new:
            (scratch / _INCOMING / name).touch()
            with (scratch / name).open("rb+") as file:
                os.fsync(file.fileno())  # some disks only now say that they are full
        aside.mkdir()
        try:
            for name in reversed(self._files):
                if os.path.lexists(self.path / name):
                    (self.path / name).replace(aside / name)
            (scratch / _INCOMING).replace(aside / _INCOMING)
            for name in new:
                (scratch / name).replace(self.path / name)
            aside.replace(scratch / _REPLACING)
        finally:
            undo_replacing(self.path)

    def _refuse_to_overwrite(self) -> None:
        found = [name for name in reversed(self._files) if (self.path / name).exists()]
        if folders := [name for name in found if (self.path / name).is_dir()]:
            raise OSError(f"{folders[0]} is a folder there")
        if found and not self._overwrite:
            raise InputError(
                f"{self.path} already holds results ({listing(found, 2)}). "
                "Choose another --out, or add --overwrite to replace them."
            )

    @contextmanager
    def _as_input_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror or error}. Choose another --out."
            ) from None


def undo_replacing(path: Path) -> None:
    """Put back the earlier results, if a run was stopped while it replaced them."""
    aside, incoming = path / _REPLACING, path / _REPLACING / _INCOMING
    if not aside.is_dir() or aside.is_symlink() or incoming.is_symlink():
        return
    if incoming.is_dir():
        for marker in list(incoming.iterdir()):
            (path / marker.name).unlink(missing_ok=True)
            marker.unlink()
        incoming.rmdir()
    for earlier in list(aside.iterdir()):
        earlier.replace(path / earlier.name)
    aside.rmdir()


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"The results in {path} have format version {version}, and this shiftbayes reads up to "
            f"version {FORMAT_VERSION}. Upgrade shiftbayes."
        )


def json_text(content: Mapping[str, Any]) -> str:
    """Strict JSON with the format's version. NaN and infinity, which it lacks, become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: finite(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [finite(inner) for inner in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps({"format_version": FORMAT_VERSION, **finite(content)}, indent=2) + "\n"
