"""Detection of unsupported file formats by content, regardless of the suffix."""

import re
from typing import IO, TYPE_CHECKING, NoReturn

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.options import Location

if TYPE_CHECKING:
    from zipfile import ZipFile

_HEADER_BYTES = 4096
_MARKUP = rb"(?is)(?:\xef\xbb\xbf)?\s*(?=<)"
_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "Excel 97-2003 (.xls), or a workbook with a password",
    rb"\x09[\x00\x02\x04\x08][\x04\x06\x08\x10]\x00": "Excel 2 to 95 (.xls)",
    rb"\x00\x00[\x02\x1a]\x00[\x00-\x06][\x04\x10]": "Lotus 1-2-3",
    rb"ID;P[^\r\n]*\r?\n[BCFOP];": "SYLK (.slk)",
    rb"TABLE\r?\n0,1\r?\n": "Data Interchange Format (.dif)",
    _MARKUP + rb"(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|table)[\s>]": "HTML",
    _MARKUP + rb".*schemas-microsoft-com:office:spreadsheet": "XML Spreadsheet 2003",
    _MARKUP + rb".*<office:document\s": "flat OpenDocument (.fods)",
    _MARKUP + rb".*<gnm:Workbook\s": "Gnumeric",
}
# An archive member, a substring of its first bytes, and the format that they identify.
_MEMBERS = (
    ("xl/workbook.bin", b"", "Excel Binary Workbook (.xlsb)"),
    (
        "xl/workbook.xml",
        b"purl.oclc.org/ooxml/spreadsheetml",
        "Strict Open XML (OOXML)",
    ),
    ("mimetype", b"opendocument.spreadsheet", "OpenDocument (.ods)"),
    ("Index/Document.iwa", b"", "Apple Numbers"),
)


def reject_stream_format(stream: IO[bytes], path: Location) -> None:
    """Raise DataError if `stream` starts with a known signature; otherwise rewind it."""
    header = stream.read(_HEADER_BYTES)
    stream.seek(0)
    if header.startswith(b"ARROW1"):
        raise DataError(
            f"{path}: Arrow files (Feather) are not read; save it as Parquet"
        )
    for signature, format_name in _SIGNATURES.items():
        if re.match(signature, header):
            _reject_format(format_name, path)


def reject_archive_format(archive: ZipFile, path: Location) -> None:
    """Raise DataError if `archive` is a spreadsheet other than a transitional .xlsx."""
    names = archive.namelist()
    for member, marker, format_name in _MEMBERS:
        if member in names:
            with archive.open(member) as file:
                if marker in file.read(_HEADER_BYTES):
                    _reject_format(format_name, path)


def _reject_format(format_name: str, path: Location) -> NoReturn:
    raise DataError(
        f"{path}: the file's format is {format_name}, which is not read; "
        "save it as an ordinary Excel workbook (.xlsx) or as CSV"
    )
