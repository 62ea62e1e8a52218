"""The sessions that a service holds, and their leases."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from env_service.runtime.session import Session
from stepwire.errors import InvalidInputError, LimitError, NotFoundError

MAX_SESSIONS = 64
_CLOSE_SECONDS = 3.0
_GONE = "the session is gone: its lease ran out, or the service restarted"


@dataclass
class _Slot:
    session: Session
    lease: threading.Timer | None = None


class Sessions:
    """A session lives while a stream is attached to it, and for its lease after that."""

    def __init__(self, capacity: int = MAX_SESSIONS) -> None:
        self.capacity = capacity
        self._slots: dict[str, _Slot] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._slots)

    def get(self, key: str) -> Session:
        if not (slot := self._slots.get(key)):
            raise NotFoundError(_GONE)
        return slot.session

    @contextmanager
    def attached(
        self, key: str, create: Callable[[], Session] | None, is_connected: Callable[[], bool]
    ) -> Iterator[Session]:
        """Hold the session with this id. If there is none, `create` makes it."""
        if not 16 <= len(key) <= 64:
            raise InvalidInputError("a stream's first request needs a session_id of 16 to 64 chars")
        fresh = create() if create else None
        with self._lock:
            slot = self._slots.get(key) or self._admit(key, fresh)
            slot.session.streams.append(is_connected)
            if slot.lease:
                slot.lease.cancel()
        try:
            yield slot.session
        finally:
            self._detach(key, slot, is_connected)

    def check_free(self, name: str) -> None:
        """Refuse if a session holds this environment exclusively."""
        for slot in list(self._slots.values()):
            if slot.session.name == name and slot.session.description.exclusive:
                lease = f", whose lease of {slot.session.lease_seconds:g} s is running out"
                raise LimitError(
                    f"{name} is in use by another session{'' if slot.session.streams else lease}"
                )

    def close(self) -> None:
        """Close them side by side, and give up on any whose environment is stuck."""
        with self._lock:
            slots, self._slots, self.capacity = self._slots, {}, 0
        threads = []
        for slot in slots.values():
            if slot.lease:
                slot.lease.cancel()
            threads.append(threading.Thread(target=slot.session.close, daemon=True))
            threads[-1].start()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())

    def _admit(self, key: str, session: Session | None) -> _Slot:
        if session is None:
            raise NotFoundError(_GONE)
        if len(self._slots) >= self.capacity:
            raise LimitError(f"the service is full: it holds {self.capacity} sessions at most")
        if session.description.exclusive:
            self.check_free(session.name)
        self._slots[key] = _Slot(session)
        return self._slots[key]

    def _detach(self, key: str, slot: _Slot, is_connected: Callable[[], bool]) -> None:
        with self._lock:
            slot.session.streams.remove(is_connected)
            if slot.session.lease_seconds and not (slot.session.closed or slot.session.streams):
                slot.lease = threading.Timer(slot.session.lease_seconds, self._expire, (key, slot))
                slot.lease.daemon = True
                slot.lease.start()
                return
        self._expire(key, slot)

    def _expire(self, key: str, slot: _Slot) -> None:
        if slot.session.closed or not slot.session.streams:
            slot.session.close()  # first, so that an exclusive world is never open twice
            with self._lock:
                if self._slots.get(key) is slot:
                    del self._slots[key]
