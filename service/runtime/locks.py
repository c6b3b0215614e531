"""File locks that allow one `serve` in a home, and no process left over from an earlier one."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil
import structlog

from store.home import Home

log = structlog.get_logger()

_GRACE_S, _KILL_S = 5, 30


class AlreadyServed(Exception):
    """Another `serve` has this home."""


@contextmanager
def sole_use(home: Home) -> Iterator[int]:
    """Lock a home. Yields a descriptor for child processes to inherit, whose lock lasts while any of them does."""
    with (home.path / "serve.lock").open("w") as own, (home.path / "children.lock").open("w") as inherited:
        if not _locks(own):
            raise AlreadyServed(f"deltaomics is already running in {home.path}.")
        started = time.monotonic()
        while not _locks(inherited):
            if time.monotonic() > started + _KILL_S:
                raise RuntimeError(f"Processes of an earlier run hold {inherited.name}, and cannot be ended.")
            if time.monotonic() > started + _GRACE_S:
                _kill_holders(Path(inherited.name))
            time.sleep(0.1)
        yield inherited.fileno()


def _locks(file: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _kill_holders(path: Path) -> None:
    """Each was told to stop when its supervisor died. A process that only has the file open is not one of them."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                info = Path(f"/proc/{process.pid}/fdinfo/{descriptor.name}")
                if os.fspath(descriptor.readlink()) == str(path) and "FLOCK" in info.read_text():
                    log.warning("ending a process of an earlier run", process=process.name())
                    process.kill()
