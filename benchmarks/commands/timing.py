"""The time and the memory that one command takes."""

import subprocess
import time
from contextlib import suppress
from threading import Event, Thread

import psutil

from service.runtime.processes import DELTAOMICS

Row = tuple[object, ...]
Cost = tuple[float, int]
"""Seconds and MB."""


def timed(*arguments: object, status: int = 0) -> Cost:
    started, sizes, ended = time.perf_counter(), [0], Event()

    def watch(pid: int) -> None:
        while not ended.wait(0.25):
            with suppress(psutil.Error):
                sizes.extend(one.memory_info().rss for one in (psutil.Process(pid), *psutil.Process(pid).children()))

    command = [*DELTAOMICS, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        Thread(target=watch, args=[process.pid]).start()
        said = process.communicate()[1]
    ended.set()
    assert process.returncode == status, f"{arguments}: {said}"
    return time.perf_counter() - started, max(sizes) >> 20
