"""Formulas that a script wrote and no spreadsheet has computed, which would read as 0 or empty."""

import io
import re
import zipfile

UNCOMPUTED = "#UNCOMPUTED!"

_FORMULA = re.compile(
    rb'<c\b(?P<place> r="\w+")?(?P<kind>[^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)'
    rb"(?P<stored><v ?/>|<v>(?P<value>[^<]*)</v>)?</c>"
)
_ASKS_FOR_COMPUTING = re.compile(rb'fullCalcOnLoad="(1|true)"')


def _marked(sheet: bytes, stale: bool) -> bytes:
    # XlsxWriter, and so pandas and Polars, store 0 for every formula.
    zeros = stale and not any(x["value"] not in (None, b"", b"0") for x in _FORMULA.finditer(sheet))

    def mark(cell: re.Match[bytes]) -> bytes:
        known = cell["value"] or (cell["stored"] and b't="str"' in cell["kind"])
        if known and not zeros:
            return cell[0]
        return b'<c%b t="str"><v>%b</v></c>' % (cell["place"] or b"", UNCOMPUTED.encode())

    return _FORMULA.sub(mark, sheet)


def with_uncomputed_marked(workbook: zipfile.ZipFile) -> io.BytesIO:
    """An unpacked copy in which such cells hold `UNCOMPUTED`. Calamine cannot see formulas."""
    books = (workbook.read(name) for name in workbook.namelist() if name.endswith("workbook.xml"))
    stale, copy = any(map(_ASKS_FOR_COMPUTING.search, books)), io.BytesIO()
    with zipfile.ZipFile(copy, "w") as parts:
        for name in dict.fromkeys(workbook.namelist()):
            part = workbook.read(name)
            parts.writestr(name, _marked(part, stale) if b"</f>" in part else part)
    copy.seek(0)
    return copy
