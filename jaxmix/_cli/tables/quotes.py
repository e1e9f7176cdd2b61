"""What the quotes in delimited text are: the ends of cells, characters, or mistakes."""

import io
import itertools

import numpy as np
import polars as pl


def are_text(text: bytes, separator: str, header_line: int) -> bool:
    """Many programs quote nothing between tabs: a quote is unpaired, yet each line is a row."""
    if separator != "\t" or b'"' not in text:
        return False
    start = sum(map(len, itertools.islice(io.BytesIO(text), header_line - 1)))
    if b'"' in text[start : text.find(b"\n", start)]:
        return False
    codes = np.frombuffer(text + b"\n", np.uint8, offset=start)
    ends = np.flatnonzero(codes == ord("\n"))

    def in_each_line(character: str) -> np.ndarray:
        return np.diff(np.flatnonzero(codes == ord(character)).searchsorted(ends), prepend=0)

    if not (in_each_line('"') % 2).any():
        return False
    tabs, blank = in_each_line("\t"), np.diff(ends, prepend=-1) - in_each_line("\r") == 1
    return bool(tabs[0] and (blank | (tabs == tabs[0])).all())


def enclose_cells(text: bytes, separator: str) -> bool:
    """With any other quote, Polars may misread a cell, or panic."""
    if b'"' not in text:
        return True
    codes = np.frombuffer(text + b"\n", np.uint8)
    quotes, is_edge = np.flatnonzero(codes == ord('"')), np.zeros(256, bool)
    is_edge[list(f'"\r\n{separator}'.encode())] = True
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(is_edge[outside].all())


def swallowing_cell(frame: pl.DataFrame, separator: str) -> tuple[int, str] | None:
    """The row and column where two bare quotes read as one cell, which holds the rows between."""
    gap = f"[{separator}]"
    pattern = rf"(?s)^(\r?\n.*{gap}|{gap}.*\n(.*{gap})?)$"
    if separator == "\t":  # which no real cell holds beside a line end
        pattern = r"(?s)\t.*\n|\n.*\t"
    for cells in frame:
        if cells.dtype == pl.String and len(rows := cells.str.contains(pattern).arg_true()):
            return rows[0], cells.name
    return None
