"""The `worker` role: loads the analysis once, forks a Celery worker for each lane, and replaces any that fails."""

import gc
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Collection
from pathlib import Path
from threading import Event

import structlog

from service.runtime.health import silent_s
from service.runtime.logs import log_exception, start_logging
from service.runtime.processes import end_with_parent, kill_group
from store.home import Home
from workers.tasks.app import Lane, Worker
from workers.tasks.waking import celery_app, send_canaries

log = structlog.get_logger()

_FORKING = multiprocessing.get_context("fork")
_START_S = 60
_START_TRIES = 5


class _Consumer:
    def __init__(self, home: Home, lane: Lane) -> None:
        self._home, self._lane = home, lane
        self.name = f"{lane}-{os.getpid()}@{socket.gethostname()}"
        self._heard_at = _FORKING.RawValue("d")
        self._false_starts = 0
        self._start()

    def _start(self) -> None:
        self._heard_at.value = self._start_until = time.monotonic() + _START_S
        self._process = _FORKING.Process(target=self._consume, args=[os.getpid()])
        self._process.start()

    def _consume(self, parent: int) -> None:
        os.setsid()
        end_with_parent(parent, signal.SIGKILL)
        Path("/proc/self/comm").write_text(f"lane-{self._lane}")
        start_logging(f"{self._lane} worker")
        try:
            Worker(self._home, self._lane, self.name, self.hear).run()
        except Exception as error:
            log_exception(error)

    def hear(self) -> None:
        self._heard_at.value = time.monotonic()

    def revive(self) -> bool:
        """Whether it had to be started again."""
        is_alive = self._process.is_alive()
        if is_alive and time.monotonic() < self._heard_at.value + silent_s(self._home):
            return False
        log.error("restarting", process=f"{self._lane} worker", cause="it takes no tasks" if is_alive else "it died")
        self._false_starts = self._false_starts + 1 if self._heard_at.value == self._start_until else 0
        if self._false_starts >= _START_TRIES:
            raise RuntimeError(f"The {self._lane} worker does not start.")
        self.kill()
        self._start()
        return True

    def kill(self) -> None:
        """A worker's state is all in PostgreSQL, so it need not finish what it is doing."""
        self._process.kill()
        kill_group(self._process.pid or 0)
        self._process.join()


def work_until(stopping: Event, home: Home, lanes: Collection[Lane]) -> None:
    """Keep a worker running for each lane until `stopping`. It forks, so the caller has no threads or connections."""
    gc.freeze()  # or the collector's visits would copy every shared page into each fork
    consumers, app = [_Consumer(home, lane) for lane in lanes], celery_app(home.broker_url)
    due_at = 0.0
    try:
        while not stopping.is_set():
            if time.monotonic() >= due_at:
                due_at = time.monotonic() + home.settings.work.lease_s / 4
                if not send_canaries(app, [consumer.name for consumer in consumers]):
                    due_at = time.monotonic() + 1
                    for consumer in consumers:
                        consumer.hear()  # Its silence is Redis's fault.
            if [consumer for consumer in consumers if consumer.revive()]:
                due_at = 0
            stopping.wait(0.5)
    finally:
        for consumer in consumers:
            consumer.kill()
