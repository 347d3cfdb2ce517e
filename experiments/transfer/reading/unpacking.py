"""A file's bytes: their size, packing and encoding, within limits checked before parsing."""

import gzip
import zipfile
import zlib
from pathlib import Path

import chardet

from experiments.wording import quoted

from .errors import FileError
from .options import MAX_BYTES

MAX_INFLATION = 200
# Sorted 0/1 rows compress a thousandfold, so the ratio is held only against larger results.
ANY_RATIO_BYTES = 256 * 2**20

GZIP, ZIP, OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
SAMPLE_BYTES = 2**20
# Rows of ids and figures hold too little language to tell one code page from another.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def start(path: Path, size: int = 8) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise FileError(f"{quoted(path)} is a folder or a pipe. Give a file.")
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise FileError(f"Cannot open {quoted(path.name)}: {error.strerror}.") from None


def detect_encoding(path: Path) -> str:
    """Judged where the file first leaves ASCII, which may be in its last row."""
    sample = start(path, SAMPLE_BYTES)
    with path.open("rb") as file:
        while block := file.read(SAMPLE_BYTES):
            if not block.isascii():
                sample = block + file.read(1_024)  # which completes a letter that was cut
                break
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=ENCODINGS)
    if (name := found["encoding"]) is None:
        raise FileError(
            "The file is not CSV, TSV, gzipped CSV or xlsx. If it is text, name its --encoding.",
            "encoding",
        )
    return "utf-8" if name == "ascii" else name


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FileError(
            f"The file is over the limit of {MAX_BYTES // 2**30} GB. Split it, or drop the columns "
            "that are not needed."
        )


def check_inflation(packed: int, inflated: int) -> None:
    _check_size(inflated)
    if inflated > max(ANY_RATIO_BYTES, packed * MAX_INFLATION):
        raise FileError(
            f"The file inflates to over {MAX_INFLATION} times its size, which is the limit. If it "
            "is real data, give it uncompressed."
        )


def inflate(source: Path, target: Path) -> None:
    try:
        with source.open("rb") as packed, gzip.open(packed) as data, target.open("wb") as out:
            while block := data.read(2**22):
                check_inflation(packed.tell(), out.tell() + len(block))
                out.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FileError(f"The gzip file is damaged or cut short ({error}).") from None


def extract(source: Path, folder: Path, names: list[str]) -> None:
    """The named members of a zip archive. None is read past the size that it declares."""
    try:
        with zipfile.ZipFile(source) as archive:
            for name in names:
                check_inflation(source.stat().st_size, archive.getinfo(name).file_size)
            archive.extractall(folder, names)
    except KeyError:
        raise FileError(f"The zip file has no {name}, so it is not an export.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise FileError(f"The file cannot be read as an exported zip ({error}).") from None
