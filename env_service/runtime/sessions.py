"""The sessions that a service holds, and their leases."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from env_service.runtime.session import Session
from stepwire.errors import InvalidInputError, LimitError, NotFoundError

MAX_SESSIONS = 64
_CLOSE_SECONDS = 3.0
_GONE = "the session is gone: its lease ran out, or the service restarted"


class Sessions:
    """The open sessions, by id. Each lives while it has a stream, and for its lease after that."""

    def __init__(self, capacity: int = MAX_SESSIONS) -> None:
        self.capacity = capacity
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._sessions)

    def get(self, key: str) -> Session:
        if not (session := self._sessions.get(key)):
            raise NotFoundError(_GONE)
        return session

    @contextmanager
    def attached(
        self, key: str, create: Callable[[], Session] | None, is_connected: Callable[[], bool]
    ) -> Iterator[Session]:
        """Hold the session with this id. If there is none, `create` makes it."""
        if not 16 <= len(key) <= 64:
            raise InvalidInputError("a stream's first request needs a session_id of 16 to 64 chars")
        fresh = create() if create else None
        with self._lock:
            session = self._sessions.get(key) or self._admit(key, fresh)
            session.streams.append(is_connected)
            if session.lease:
                session.lease.cancel()
        try:
            yield session
        finally:
            self._detach(key, session, is_connected)

    def check_free(self, name: str) -> None:
        """Refuse if a session holds this environment exclusively."""
        for session in list(self._sessions.values()):
            if session.name == name and session.description.exclusive:
                lease = f", whose lease of {session.lease_seconds:g} s is running out"
                detail = "" if session.streams else lease
                raise LimitError(f"{name} is in use by another session{detail}")

    def close(self) -> None:
        """Close every session in parallel, and give up on any whose environment is stuck."""
        with self._lock:
            sessions, self._sessions, self.capacity = self._sessions, {}, 0
        threads = []
        for session in sessions.values():
            if session.lease:
                session.lease.cancel()
            threads.append(threading.Thread(target=session.close, daemon=True))
            threads[-1].start()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())

    def _admit(self, key: str, session: Session | None) -> Session:
        if session is None:
            raise NotFoundError(_GONE)
        if len(self._sessions) >= self.capacity:
            raise LimitError(f"the service is full: it holds {self.capacity} sessions at most")
        if session.description.exclusive:
            self.check_free(session.name)
        return self._sessions.setdefault(key, session)

    def _detach(self, key: str, session: Session, is_connected: Callable[[], bool]) -> None:
        with self._lock:
            session.streams.remove(is_connected)
            if session.lease_seconds and not (session.closed or session.streams):
                session.lease = threading.Timer(session.lease_seconds, self._expire, (key, session))
                session.lease.daemon = True
                session.lease.start()
                return
        self._expire(key, session)

    def _expire(self, key: str, session: Session) -> None:
        if session.closed or not session.streams:
            session.close()  # first, so that an exclusive environment is never open twice
            with self._lock:
                if self._sessions.get(key) is session:
                    del self._sessions[key]
