"""Writing an upload's files to disk as they arrive, so that a large folder takes little memory."""

from pathlib import Path
from typing import BinaryIO

from python_multipart.multipart import MultipartParser, parse_options_header


class Spool:
    """Files are numbered, never named by the sender. `names` has what the sender called each."""

    def __init__(self, content_type: str, folder: Path, most_files: int) -> None:
        kind, options = parse_options_header(content_type)
        if kind != b"multipart/form-data" or b"boundary" not in options:
            raise ValueError("Send the files as multipart/form-data.")
        self.names: dict[Path, str] = {}
        self.is_whole = False
        self._folder, self._most_files, self._header, self._name = folder, most_files, b"", ""
        self._file: BinaryIO | None = None
        self._parser = MultipartParser(
            options[b"boundary"],
            {
                "on_header_value": self._read_header,
                "on_header_end": self._end_header,
                "on_headers_finished": self._open,
                "on_part_data": self._write,
                "on_part_end": self.close,
                "on_end": self._end,
            },
        )

    def feed(self, chunk: bytes) -> None:
        self._parser.write(chunk)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._name = None, ""

    def _read_header(self, data: bytes, start: int, end: int) -> None:
        self._header = (self._header + data[start:end])[:4096]

    def _end_header(self) -> None:
        self._name = parse_options_header(self._header)[1].get(b"filename", b"").decode(errors="replace") or self._name
        self._header = b""

    def _open(self) -> None:
        if not self._name or self._name.upper().rpartition("/")[2] == "DICOMDIR":
            return
        if len(self.names) >= self._most_files:
            raise ValueError(
                f"The upload has more than {self._most_files:,} files. Send it in parts, or as a zip file."
            )
        path = self._folder / f"{len(self.names):09}{'.zip' if self._name.lower().endswith('.zip') else '.dcm'}"
        self.names[path], self._file = self._name, path.open("wb")

    def _write(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(data[start:end])

    def _end(self) -> None:
        self.is_whole = True
