"""A file's bytes: their size, packing and encoding, within limits checked before parsing."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

import chardet

from experiments.limits import MAX_ARMS
from experiments.wording import quoted

from .errors import FileError
from .options import MAX_BYTES

MAX_INFLATION = 200
# Sorted 0/1 rows compress a thousandfold, so the ratio is held only against larger results.
ANY_RATIO_BYTES = 256 * 2**20

GZIP, ZIP, OLD_EXCEL, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
SAMPLE_BYTES = 2**20
# Rows of ids and figures hold too little language to tell one code page from another.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def unpack_files(paths: Sequence[Path], folder: Path) -> dict[str, Path]:
    """Regular files, inflated and out of any zip archive, by their names less the extension."""
    files = [regular_file(path, folder) for path in paths]
    for file in files:
        start(file)
    packed = sum(file.stat().st_size for file in files)
    found: list[tuple[str, Path]] = []
    for place, (path, file) in enumerate(zip(paths, files, strict=True), 1):
        name = str(path) if file == path else str(place)
        for member, content in _members(file, folder) or [(name, file)]:
            if start(content).startswith(GZIP):
                inflate(content, content := new_file(folder))
            found.append((member, content))
            check_inflation(packed, sum(each.stat().st_size for _, each in found))
    if len(found) > MAX_ARMS:
        raise FileError(f"There are over {MAX_ARMS} files, which is the limit. Join them.")
    names = [re.sub(r"(?i)(\.[a-z]+)?(\.gz)?$", "", name, count=1) for name, _ in found]
    places = [str(place + 1) for place in range(len(found))]
    choices = ([Path(name).name for name in names], names, places)
    labels = next(each for each in choices if len(set(each)) == len(found))
    return {label: file for label, (_, file) in zip(labels, found, strict=True)}


def new_file(folder: Path) -> Path:
    return folder / uuid4().hex


def regular_file(path: Path, folder: Path) -> Path:
    """`path`, or a copy in `folder` of a pipe's content. `-` is the standard input."""
    is_input = str(path) == "-"
    try:
        if path.is_file() and not is_input:
            return path
        copy = new_file(folder)
        with (
            open(0 if is_input else path, "rb", closefd=not is_input) as pipe,
            copy.open("wb") as out,
        ):
            while block := pipe.read(2**22):
                _check_size(out.tell() + len(block))
                out.write(block)
    except OSError as error:
        raise FileError(f"Cannot open {quoted(path.name)}: {error.strerror}.") from None
    return copy


def _members(source: Path, folder: Path) -> list[tuple[str, Path]]:
    """The files in a zip archive that is no workbook, without those that a system hides there."""
    if not (start(source).startswith(ZIP) and zipfile.is_zipfile(source)):
        return []
    try:
        with zipfile.ZipFile(source) as archive:
            if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
                return []
            members = [
                member
                for member in archive.infolist()
                if not (member.is_dir() or Path(member.filename).name.startswith("."))
            ][: MAX_ARMS + 1]
            check_inflation(source.stat().st_size, sum(member.file_size for member in members))
            return [
                (member.filename, Path(archive.extract(member, new_file(folder))))
                for member in members
            ]
    except _ZIP_FAULTS as error:
        raise FileError(f"The zip file cannot be read ({error}).") from None


def start(path: Path, size: int = 8) -> bytes:
    try:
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
            "The file is not CSV, TSV, xlsx or Parquet. If it is text, name its --encoding.",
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
    except _ZIP_FAULTS as error:
        raise FileError(f"The file cannot be read as an exported zip ({error}).") from None
