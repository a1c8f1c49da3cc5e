"""The bytes of a tree file, a piece at a time and unpacked if it is gzip."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from shiftbayes.errors import TreeError

PIECE = 2**20
MOST_EXPANSION = 100  # trees pack to a third or a tenth
ALWAYS_UNPACKED = 100_000_000


class TreeFile:
    """One pass over a file. `sha256` is complete when `pieces` has ended."""

    def __init__(self, path: str | os.PathLike[str], *, hashed: bool = True) -> None:
        self.path = path
        self._hash = hashlib.sha256()
        self._hashed = hashed
        self._bytes_read = 0

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def pieces(self) -> Iterator[bytes]:
        try:
            with Path(self.path).open("rb") as self._stored:
                packed = self._stored.peek(2).startswith(b"\x1f\x8b")
                source = gzip.GzipFile(fileobj=self, mode="rb") if packed else self  # type: ignore[call-overload]
                unpacked = 0
                while piece := source.read(PIECE):
                    unpacked += len(piece)
                    if unpacked > max(ALWAYS_UNPACKED, MOST_EXPANSION * self._bytes_read):
                        raise TreeError(
                            f"{self.path} unpacks to over {MOST_EXPANSION} times its size, which "
                            "trees do not. If you trust it, unpack it yourself."
                        )
                    yield piece
        except (gzip.BadGzipFile, zlib.error, EOFError):
            raise TreeError(
                f"{self.path} is a gzip file that is damaged or cut short. Copy or pack it again."
            ) from None
        except OSError as error:
            raise TreeError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None

    def read(self, size: int) -> bytes:
        """The stored bytes pass through here, so the hash needs no second reading."""
        stored = self._stored.read(size)
        self._bytes_read += len(stored)
        if self._hashed:
            self._hash.update(stored)
        return stored
