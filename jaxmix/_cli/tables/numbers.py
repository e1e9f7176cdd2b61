"""Numbers as people write them: with a decimal point or comma, and with thousands separators."""

import polars as pl

NUMBER = r"^\s*[-+−]?[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?\s*$"
"""What looks like a number under some convention."""

_OTHER = {".": ",", ",": "."}


class BadCellError(ValueError):
    """Its arguments are the row and the cause."""


def _read(text: pl.Series, mark: str) -> pl.Series:
    """Read with this decimal mark; null where a cell does not follow that convention."""
    gap = f"[{_OTHER[mark]}'’ \u00a0\u2009\u202f]"
    pattern = rf"^[-+]?(\d*|[1-9]\d{{0,2}}({gap}\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?$"
    bare = text.str.replace_all(gap, "").str.replace(mark, ".", literal=True)
    values = bare.cast(pl.Float64, strict=False)
    return values.set(~(text.str.contains(pattern) & values.is_finite()).fill_null(False), None)


def parse_numbers(cells: pl.Series, mark: str, *, certain: bool, whole: bool) -> pl.Series:
    """Read a column under one convention.

    Args:
        cells: text, with no empty cell and no outer spaces.
        mark: the decimal mark that is usual in this kind of file.
        certain: whether the user has given the mark.
        whole: whether whole numbers are expected, which helps to tell what 1,234 means.
    """
    plain = cells.cast(pl.Float64, strict=False)
    if plain.is_finite().fill_null(False).all() and (
        (mark == "." and not whole) or not cells.str.contains(r"\.\d{3}$").any()
    ):
        return plain

    text = cells.str.replace_many(list("−－．０１２３４５６７８９"), list("--.0123456789"))
    usual = _read(text, mark)
    other = usual if certain else _read(text, _OTHER[mark])
    if usual.has_nulls() or other.has_nulls():
        best = min(usual, other, key=pl.Series.null_count)
        if best.has_nulls():
            row = best.is_null().arg_true()[0]
            like = " like the others" if text[row : row + 1].str.contains(NUMBER).item() else ""
            raise BadCellError(row, f"{text[row]!r} is not a number{like}")
        return best

    # Take the usual reading only where the cells themselves speak for it too.
    differ = usual != other
    small, large = usual.abs() <= other.abs(), usual.abs() >= other.abs()
    decimals = usual.zip_with(small, other)
    thousands = whole and not (differ.all() and (decimals == decimals.floor()).all())
    if not (large if thousands else small).all():
        row = differ.arg_true()[0]
        low, high = sorted([usual[row], other[row]], key=abs)
        raise BadCellError(
            row,
            f"{text[row]!r} could be {low:g} or {high:g}; "
            "say which mark is the decimal one, with --decimal . or --decimal ,",
        )
    return usual
