"""Files that are whole after a crash, and folders that have one writer."""

import fcntl
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwire.errors import InvalidInputError, NotReadyError, StepwireError


class StorageError(StepwireError):
    """A file could not be written."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write beside `path`, then swap, so that a reader finds the old file or the new one, whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        yield partial
        _sync(partial)
        partial.replace(path)
        _sync(path.parent)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(path: Path, advice: str = "", also: type[Exception] = OSError) -> Iterator[None]:
    """`also` is the error by which the file's own parser reports damage."""
    try:
        yield
    except (
        OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError,
        SyntaxError, zipfile.BadZipFile, zlib.error, also,
    ) as error:  # fmt: skip
        raise InvalidInputError(f"{path} is damaged or missing: {error}{advice}") from None


@contextmanager
def holding(folder: Path, wait: bool = False) -> Iterator[None]:
    """Be the folder's only writer. The lock ends with the process, however that ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise NotReadyError(f"{folder} is in use by another process") from None
        yield
    finally:
        os.close(descriptor)


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file is replaced. A missing file has none."""
    try:
        facts = path.stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_mtime_ns


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
