"""Checksums inside Parquet files, which stay readable by any other program."""

import hashlib
import json
from typing import Any

_SIZE = hashlib.sha256().digest_size


def digest(description: Any, *parts: bytes | memoryview) -> bytes:
    found = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for part in parts:
        found.update(part)
    return found.digest()


def _at_footer(content: bytes) -> tuple[memoryview, memoryview]:
    """Readers find the footer from the end, and the rest by offsets, so a gap here is harmless."""
    start = max(len(content) - 8 - int.from_bytes(content[-8:-4], "little"), 0)
    return memoryview(content)[:start], memoryview(content)[start:]


def sealed(content: bytes, description: Any) -> bytes:
    """The file with a checksum of its bytes and of what it is meant to hold."""
    body, footer = _at_footer(content)
    return b"".join([body, digest(description, content), footer])


def is_intact(content: bytes, description: Any) -> bool:
    body, footer = _at_footer(content)
    return body[-_SIZE:] == digest(description, body[:-_SIZE], footer)
