"""A run's policy, with all that its learner needs to go on, as one file of arrays."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from agent_service.core.policy import Arrays
from agent_service.runs.storage import reading, replacing
from stepwire.core.arrays import Array

NEWEST, PREVIOUS = "checkpoint.npz", "checkpoint.previous.npz"


def exist(folder: Path) -> bool:
    return (folder / NEWEST).exists() or (folder / PREVIOUS).exists()


def write(folder: Path, arrays: Arrays) -> None:
    """The one before is kept too. If this fails, the newest good one is untouched."""
    with replacing(folder / NEWEST) as partial:
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        if (folder / NEWEST).exists():
            with replacing(folder / PREVIOUS) as older:
                try:
                    older.hardlink_to(folder / NEWEST)
                except PermissionError:  # a file system without links
                    older.write_bytes((folder / NEWEST).read_bytes())


@contextmanager
def opened(folder: Path) -> Iterator[Arrays]:
    path, advice = folder / NEWEST, ""
    if (folder / PREVIOUS).exists():
        advice = f"; remove it to go back to {PREVIOUS}"
        if not path.exists():
            path, advice = folder / PREVIOUS, ""
    with reading(path, advice), read_arrays(path) as arrays:
        yield arrays


@contextmanager
def read_arrays(path: Path) -> Iterator[Arrays]:
    """Each array is read, and its checksum tested, when it is asked for."""
    with zipfile.ZipFile(path) as archive:
        yield _Checked(archive)


class _Checked(Arrays):
    """`numpy.load` would trust an array's header before reaching its checksum."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._names = [name.removesuffix(".npy") for name in archive.namelist()]

    def __getitem__(self, name: str) -> Array:
        return np.load(io.BytesIO(self._archive.read(f"{name}.npy")), allow_pickle=False)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
