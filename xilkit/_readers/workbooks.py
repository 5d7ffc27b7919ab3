"""The cells of an Excel workbook (.xlsx), within limits that are checked before the slow work begins."""

import warnings
import zipfile
from pathlib import Path

MAX_BYTES = 500_000_000  # when unpacked
MAX_CELLS = 10_000_000  # with the empty ones, which take no room in the file
MAX_ROWS = 1_048_576  # as in Excel
MAX_RATIO = 100  # of unpacked to packed bytes; real sheets stay near 10
SMALL = 1_000_000  # bytes; below this, any ratio is harmless


def is_workbook(path: Path) -> bool:
    """By its first bytes, since a file that came out of a zip has lost its name."""
    with open(path, "rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    """For each sheet, the number and the cells of each row that is not empty. A formula gives its saved value."""
    import openpyxl

    sheets: dict[str, list[tuple[int, list[str]]]] = {}
    count = 0
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # about the styles that openpyxl skips
        try:
            _check_size(zipfile.ZipFile(file), path.stat().st_size)
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state a wrong size
                sheets[sheet.title] = []
                for line, values in enumerate(sheet.values, 1):
                    count += len(values)
                    _check_cells(count)
                    if line > MAX_ROWS:
                        raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows")
                    if values.count(None) < len(values):
                        sheets[sheet.title].append((line, ["" if value is None else _text(value) for value in values]))
        except Exception as error:  # a damaged workbook can raise nearly anything
            cause = str(error)[:300].rstrip(".")
            raise ValueError(f"{path} cannot be read as a workbook (.xlsx): {cause}. Save it as CSV.") from None
    return sheets


def _text(value: object) -> str:
    return str(value).replace("_x000D_", "")  # how Excel writes a carriage return


def _check_size(archive: zipfile.ZipFile, packed: int) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES / 1e6:,g} MB")
    if unpacked > max(SMALL, MAX_RATIO * packed):
        raise ValueError(f"it unpacks to more than the limit of {MAX_RATIO} times its size")
    # Counting the cells' tags takes a second, where reading as many cells would take a minute.
    cells = 0
    for member in archive.infolist():
        with archive.open(member) as part:
            for piece in iter(lambda: part.read(SMALL), b""):
                cells += piece.count(b"<c ")
                _check_cells(cells)


def _check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"it spans more than the limit of {MAX_CELLS:,} cells")
