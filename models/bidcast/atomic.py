"""Writing a file so that a reader sees the old one or the new one, and a failure leaves the old one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bidcast.errors import BidcastError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty file beside `target`, and rename it into place if the block succeeds."""
    if target.exists() and not target.is_file():
        raise BidcastError(f"{target}: cannot be written: it is not a regular file")
    target = target.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}.draft")
    try:
        draft.touch()
    except OSError as error:
        raise BidcastError(f"{target}: cannot be written: {error.strerror}") from None
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
