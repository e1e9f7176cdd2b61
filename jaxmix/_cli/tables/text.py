"""From a text file's bytes to UTF-8 whose lines Polars can split."""

import logging
import re

import numpy as np

from jaxmix._cli.options import Source
from jaxmix._cli.terminal import note

# What no Western text has: a character in UTF-8, or a whole word outside ASCII.
_NOT_WESTERN = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\x80-\xff]{4}"
_BLOCK = 2**17  # bytes that stay in the processor's cache


def as_utf8(raw: bytes, source: Source) -> bytes:
    text = raw if raw.isascii() and not source.encoding else _decoded(raw, source).encode()
    if b"\r" in text and _has_lone_return(text):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    _refuse_binary(text, source)
    return text


def _has_lone_return(text: bytes) -> bool:
    """Polars knows the line ends of Unix and Windows, but not those of old Macs."""
    codes = np.frombuffer(text, np.uint8)
    blocks = (codes[start : start + _BLOCK + 1] for start in range(0, len(codes), _BLOCK))
    return any(np.any((x[:-1] == ord("\r")) & (x[1:] != ord("\n"))) for x in blocks)


def _line(raw: bytes, position: int) -> int:
    return len(raw[: position + 1].splitlines())


def _refuse_binary(raw: bytes, source: Source) -> None:
    if (position := raw.find(0)) >= 0:
        raise ValueError(
            f"{source.name} is not plain text: line {_line(raw, position)} has a NUL character. "
            "Save it as UTF-8 text, such as CSV."
        )


def _decoded(raw: bytes, source: Source) -> str:
    from bs4 import UnicodeDammit  # slow to import

    logging.getLogger("bs4.dammit").disabled = True  # it tells of replacements, which we refuse
    try:
        if source.encoding:
            return raw.decode(source.encoding).removeprefix("\ufeff")
        found = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"])
        if found.original_encoding == "cp1252" and not re.search(_NOT_WESTERN, raw):
            note(f"Read {source.name} as Windows-1252 text. --encoding names another encoding.")
        elif found.contains_replacement_characters or "utf" not in str(found.original_encoding):
            _refuse_binary(raw, source)
            raw.decode()  # a guess could change labels, so say where UTF-8 fails
        return str(found.unicode_markup)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source.name}, line {_line(raw, error.start)}: the byte {raw[error.start]:#x} is not "
            f"{source.encoding or 'UTF-8'} text. Save the file as UTF-8, or name its "
            "encoding, as in --encoding cp1251."
        ) from None
