"""Holding a lease while a task works, and telling a task's own failure from an outage."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import structlog

from store import jobs
from store.database import OUTAGES, Database
from store.settings.site import Work
from workers.tasks.faults import described, places

log = structlog.get_logger()

_DISK_OUTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ESTALE)


@contextmanager
def holding(database: Database, lease: str, work: Work, pulse: Callable[[], None]) -> Iterator[None]:
    """Renew the lease while the body runs. After an outage it is left to expire, and no attempt is counted."""
    ended = Event()

    def renew() -> None:
        while not ended.wait(work.lease_s / 4):
            pulse()
            with suppress(*OUTAGES), database.transaction() as tx:
                jobs.renew(tx, lease, work.lease_s)

    Thread(target=renew, daemon=True).start()
    try:
        yield
    except Exception as error:
        is_disk = isinstance(error, OSError) and error.errno in _DISK_OUTAGES
        if is_disk or isinstance(error, (jobs.LeaseLost, *OUTAGES)):
            log.warning("work interrupted", cause=getattr(error, "strerror", type(error).__name__))
            with database.transaction() as tx:
                jobs.excuse(tx, lease)
            return
        log.error("work failed", **described(error))
        cause = f"{type(error).__name__} at {places(error)[-1]}"
        if isinstance(error, MemoryError):
            cause = f"it needs more than the memory limit of {work.memory_limit_mb} MB"
        with database.transaction() as tx:
            jobs.count_crash(tx, lease, cause, work.attempts)
    finally:
        ended.set()
