"""Seeds: every random result records the one that repeats it."""

import secrets

import numpy as np

from shiftbayes.errors import whole_number


def resolve_seed(seed: int | None) -> int:
    """`seed`, checked, or a fresh one."""
    return secrets.randbelow(2**31) if seed is None else whole_number(seed, "The seed", 0)


def seed_of(seed: int, number: int) -> int:
    """A tree's own, from its number in the file: neither thinning nor the worker matters."""
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0] >> 1)
