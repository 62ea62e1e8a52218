"""Logging and signal handling for a service's process."""

import json
import logging
import os
import signal
import sys
import threading
from datetime import UTC, datetime
from typing import BinaryIO

from stepwire.core.terminal import printable

log = logging.getLogger("stepwire")
log.addHandler(logging.NullHandler())  # silent unless the program sets up logging


class _JsonFormatter(logging.Formatter):
    """One JSON object a line, with whatever a message was given as `extra={"facts": ...}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def start_log(pattern: str) -> None:
    """Log to standard error in this pattern or, with STEPWIRE_LOG=json, as JSON."""
    handler, structured = logging.StreamHandler(), os.environ.get("STEPWIRE_LOG") == "json"
    handler.setFormatter(_JsonFormatter() if structured else logging.Formatter(pattern))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def log_tracebacks_only() -> None:
    """In a private service: log what its parent cannot say, since an error's message reaches it."""

    def trimmed(record: logging.LogRecord) -> bool:
        if (traceback := getattr(record, "facts", {}).get("traceback")) is not None:
            record.msg, record.args = printable(traceback), ()
        return bool(record.msg)

    start_log("%(message)s")
    log.addFilter(trimmed)


def how_it_ended(status: int) -> str:
    """A child's exit status in words."""
    if status >= 0:
        return f"ended with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """In a child: its pipes from and to its parent, which an environment then cannot disturb."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr  # which is not buffered, so a crash loses nothing that was printed
    return pipes


def run_as_service() -> None:
    """Start the log, and make SIGTERM and SIGHUP shut down in order, as Ctrl-C does."""
    if not logging.getLogger().handlers:
        start_log("%(asctime)s %(levelname)s %(message)s")
    if threading.current_thread() is threading.main_thread():
        for number in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):  # Windows has none
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
