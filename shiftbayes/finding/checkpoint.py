"""A search's chains on disk, so that it can go on after an interruption."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shiftbayes.errors import InputError, listing
from shiftbayes.finding.chain import Chain

FORMAT_VERSION = 1


class Checkpoint:
    """The file at `path`, for the search that `identity` describes in plain values.

    Attributes:
        seed: That of the saved search, if there is one; otherwise the one given.
    """

    def __init__(
        self, path: Path, identity: dict[str, Any], seed: int | None, *, resume: bool
    ) -> None:
        self.path, self._identity, self.seed = path, identity, seed
        self._saved: dict[str, Any] | None = None
        if not (resume and path.exists()):
            return
        try:
            with np.load(path) as file:
                self._saved = {name: file[name] for name in ("rows", "sizes", "log_likelihoods")}
                self._saved |= json.loads(str(file["head"]))
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
            raise InputError(
                f"{path} is not a checkpoint of a search. Move it away to start afresh."
            ) from None
        wanted = (
            identity | {"format_version": FORMAT_VERSION} | ({} if seed is None else {"seed": seed})
        )
        if changed := [key for key, value in wanted.items() if self._saved.get(key) != value]:
            raise InputError(
                f"{path} holds a search with another {listing(changed)}. Repeat its settings to go "
                "on with it, or choose another place for this one."
            )
        self.seed = self._saved["seed"]

    def restore(self, chains: Sequence[Chain]) -> bool:
        if (saved := self._saved) is None:
            return False
        tables, first = np.split(saved["rows"], np.cumsum(saved["sizes"])[:-1]), 0
        for chain, length, stream in zip(chains, saved["lengths"], saved["streams"], strict=True):
            own, first = slice(first, first + length), first + length
            chain.tables, chain.log_likelihoods = (
                tables[own],
                saved["log_likelihoods"][own].tolist(),
            )
            chain.state, chain.rng.bit_generator.state = chain.restored(chain.tables[-1]), stream
        return True

    def save(self, chains: Sequence[Chain], seed: int) -> None:
        """A kill leaves the last file whole."""
        tables = [table for chain in chains for table in chain.tables]
        head = self._identity | {
            "format_version": FORMAT_VERSION,
            "seed": seed,
            "lengths": [len(chain.tables) for chain in chains],
            "streams": [chain.rng.bit_generator.state for chain in chains],
        }
        scratch = self.path.with_name(f".{self.path.name}.part")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with scratch.open("wb") as file:
                np.savez(
                    file,
                    head=json.dumps(head),
                    rows=np.concatenate(tables),
                    sizes=list(map(len, tables)),
                    log_likelihoods=np.concatenate([chain.log_likelihoods for chain in chains]),
                )
            scratch.replace(self.path)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror or error}. Choose another place."
            ) from None
