"""Files that are whole after a crash, and folders that have one writer."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from stepwire.errors import InvalidInputError, NotReadyError, StepwireError

LOCK = ".lock"
_UNFINISHED = ".creating"
_PARTS = (
    "description.json", "inputs", "checkpoint.npz", "replay", "curve.csv", "decisions.csv",
    ".*.partial",
)  # fmt: skip


class FolderTakenError(InvalidInputError):
    """A new run's folder holds something already."""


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
        if os.name == "posix":  # elsewhere a folder cannot be opened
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
    try:
        held = FileLock(folder / LOCK, thread_local=False).acquire(blocking=wait)
    except Timeout:
        raise NotReadyError(f"{folder} is in use by another process") from None
    with held:
        yield


@contextmanager
def creating(folder: Path) -> Iterator[None]:
    """Claim a new or empty folder for a run, whose run.json must be written last.

    A failure leaves it empty. What a kill leaves is marked, and the next try clears that away.
    """
    folder.mkdir(parents=True, exist_ok=True)
    taken = FolderTakenError(f"{folder} is not empty, and a run is never overwritten")
    marker = folder / _UNFINISHED

    def leftovers() -> set[Path]:
        found = set(folder.iterdir()) - {marker, folder / LOCK}
        if found and not (marker.exists() and all(any(map(x.match, _PARTS)) for x in found)):
            raise taken
        return found

    leftovers()  # before the lock too, so that no lock file is left in a folder of other things
    with ExitStack() as stack:
        try:
            stack.enter_context(holding(folder))
        except NotReadyError:
            raise taken from None
        found = leftovers()
        try:
            marker.touch()
            _remove(found)
            yield
        except BaseException:
            _remove(path for part in ("run.json", *_PARTS) for path in list(folder.glob(part)))
            raise
        finally:
            marker.unlink(missing_ok=True)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file is replaced. A missing file has none."""
    try:
        facts = path.stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_mtime_ns


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
