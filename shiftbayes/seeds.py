"""Seeds: every random result records the one that repeats it."""

import secrets

from shiftbayes.errors import whole_number


def resolve_seed(seed: int | None) -> int:
    """`seed`, checked, or a fresh one."""
    return secrets.randbelow(2**31) if seed is None else whole_number(seed, "The seed", 0)
