"""Saves an operator's stop to disk, so that it outlasts the service."""

import hashlib
import os
import tempfile
from collections.abc import Sequence

from stepwire.core.process import log
from stepwire.core.state import state_directory


class StopRecord:
    """A file for each address of a device's service. While any exists, the device is stopped.

    A service with no address has no operator but its own client, and keeps nothing.
    """

    def __init__(self, name: str, addresses: Sequence[str]) -> None:
        self._name, self._folder = name, state_directory() / "stopped"
        labels = [f"{name} at {address}\n".encode() for address in addresses]
        self._files = {self._folder / hashlib.sha256(x).hexdigest()[:32]: x for x in labels}
        self._writable = True

    def read(self) -> bool:
        """Whether the device starts stopped, as it does wherever a stop could have been lost."""
        if not self._files:
            return False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder, buffering=0) as probe:
                probe.write(b"stopped")
            stopped = any(path.exists() for path in self._files)
        except OSError as error:
            self._writable = False
            log.warning("%s starts stopped, since %s", self._name, self._cannot_keep(error))
            return True
        if stopped:
            log.warning("%s starts stopped, since no operator has released it", self._name)
        return stopped

    def write(self, stopped: bool) -> str:
        """Save or clear the stop. Returns the cause if a restart could now lift it, or else ""."""
        try:
            for path, label in self._files.items():
                if stopped:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    with path.open("wb", buffering=0) as file:
                        file.write(label)
                        os.fsync(file.fileno())
                else:
                    path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("%s: %s", self._name, cause := self._cannot_keep(error))
            return cause if stopped and self._writable else ""
        return ""

    def _cannot_keep(self, error: OSError) -> str:
        return f"a stop cannot be kept in {self._folder} ({error.strerror}): set STEPWIRE_STATE_DIR"
