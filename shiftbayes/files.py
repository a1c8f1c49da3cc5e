"""Text from a user's file."""

import os
from pathlib import Path

from shiftbayes.errors import InputError

MOST_BYTES = 50_000_000


def read_text(path: str | os.PathLike[str]) -> str:
    """For tables and model files. Trees have their own reader and messages."""
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than {MOST_BYTES / 1e6:.0f} MB. Check the path.")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain UTF-8.") from None
