"""Finding DICOM files in the folders and zip files that a user names."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfileobj
from tempfile import mkdtemp
from zlib import error as zlib_error

from store.identity import Identifiers
from workers.dicom import limits
from workers.dicom.dataset import Unreadable
from workers.dicom.label import read_label


@dataclass(frozen=True)
class Found:
    path: Path
    digest: str
    label: Identifiers


def find(
    paths: Sequence[Path], scratch: Path, skip: Callable[[str], None], advance: Callable[[int, int], None]
) -> list[Found]:
    """Every DICOM object under the paths. Zip files are unpacked into `scratch`; `skip` gets a line for all else."""
    files = [file for path in paths for file in _files(path, scratch, skip)]
    found = []
    for done, (name, path) in enumerate(files, 1):
        try:
            label = read_label(path)
            with path.open("rb") as file:
                found.append(Found(path, hashlib.file_digest(file, "sha256").hexdigest(), label))
        except Unreadable as error:
            skip(f"{name} {error}.")
        except OSError as error:
            skip(f"{name} cannot be read: {error.strerror}.")
        advance(done, len(files))
    return found


def _files(root: Path, scratch: Path, skip: Callable[[str], None]) -> Iterator[tuple[str, Path]]:
    if not root.exists():
        raise FileNotFoundError(f"There is no file or folder {root}.")
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        if path.suffix.lower() == ".zip" and path.is_file():
            try:
                yield from _unzip(path, Path(mkdtemp(dir=scratch)))
            except (Unreadable, zipfile.BadZipFile, zlib_error, EOFError, RuntimeError, ValueError) as error:
                skip(f"{path} cannot be unpacked: {error}.")
        elif path.is_file() and path.name.upper() != "DICOMDIR":
            yield str(path), path


def _unzip(path: Path, folder: Path) -> list[tuple[str, Path]]:
    """Entries are numbered, never named, so no name can lead out of the folder. Zip files inside are not opened."""
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir() and "__MACOSX/" not in entry.filename]
        allowed = min(limits.ZIP_BYTES, max(limits.OBJECT_BYTES, limits.ZIP_RATIO * path.stat().st_size))
        if len(entries) > limits.ZIP_ENTRIES:
            raise Unreadable(f"it has more than {limits.ZIP_ENTRIES:,} entries")
        if sum(entry.file_size for entry in entries) > allowed:
            raise Unreadable(f"it unpacks to more than the limit of {allowed >> 20:,} MB for a file of its size")
        if any(entry.file_size > limits.OBJECT_BYTES for entry in entries):
            raise Unreadable(f"it has an entry larger than the limit of {limits.OBJECT_BYTES >> 20} MB")
        # Python inflates the other methods without a bound, whatever size the entry states.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise Unreadable("it is compressed with another method than deflate")
        for number, entry in enumerate(entries):
            with archive.open(entry) as source, (folder / str(number)).open("wb") as target:
                copyfileobj(source, target)
        return [(f"{path}/{entry.filename!r}", folder / str(number)) for number, entry in enumerate(entries)]
