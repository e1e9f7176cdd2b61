"""A sheet of an xlsx workbook as CSV, so that one search for the header serves both formats."""

import csv
import io
import zipfile
import zlib
from typing import Any

from jaxmix._cli.options import Source
from jaxmix._cli.tables.formulas import with_uncomputed_marked
from jaxmix._cli.terminal import note
from jaxmix._core.faults import check_size


def sheet_as_csv(raw: bytes, source: Source, max_bytes: int) -> bytes:
    """The sheet that `source` names, or the first visible one, row for row."""
    import python_calamine as calamine

    try:
        packed = zipfile.ZipFile(io.BytesIO(raw))
        size = sum(part.file_size for part in packed.infolist())
        check_size(f"the unpacked size of {source.name}, in bytes,", size, least=0, most=max_bytes)
        book = calamine.load_workbook(with_uncomputed_marked(packed))
        visible = calamine.SheetVisibleEnum.Visible
        sheets = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        listed = ", ".join(map(repr, sheets))
        name = source.sheet or next(iter(sheets), "")
        if name not in book.sheet_names:
            raise ValueError(f"{source.name} has no sheet {name!r}; its sheets are {listed}")
        if len(sheets) > 1 and not source.sheet:
            note(f"Read the first of the sheets {listed}. --sheet names another.")
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise ValueError(
            f"{source.name} is not a readable xlsx workbook: {error}. "
            "Copy the table alone to a new workbook, or save it as CSV."
        ) from None

    def shown(cell: Any) -> Any:
        if isinstance(cell, float):  # with every digit; and the label 7 is not 7.0
            return repr(cell).removesuffix(".0").replace(".", source.decimal or ".")
        return cell.value if isinstance(cell, calamine.CellError) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(shown, row) for row in rows)
    return text.getvalue().encode()
