"""Logs: a line an event on standard error, as JSON unless that is a terminal. Patients appear only by row number.

Libraries' messages, warnings and tracebacks quote what they were handling, so only their types and places are logged.
"""

import logging
import sys
import threading
import warnings
from pathlib import Path

import structlog

from workers.tasks.faults import described

log = structlog.get_logger()


def start_logging(role: str) -> None:
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[
            lambda _, __, event: {"role": role, **event},
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            renderer,
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.root.handlers = [_Exceptions(logging.ERROR)]
    # These log for every peer that hangs up and every process that dies. Our own lines say what matters of that.
    for name in ("pydicom", "pynetdicom", "multiprocessing"):
        logging.getLogger(name).handlers = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    threading.excepthook = lambda failure: log_exception(failure.exc_value)
    warnings.filterwarnings("ignore", module="celery|pydicom")
    warnings.showwarning = _log_warning


def log_exception(error: BaseException | None) -> None:
    if error:
        log.error("unexpected error", **described(error))


def _log_warning(
    message: object, category: type[Warning], filename: str, lineno: int, *_: object, **__: object
) -> None:
    log.warning("library warning", cause=category.__name__, where=f"{Path(filename).name}:{lineno}")


class _Exceptions(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            log_exception(record.exc_info[1])
