"""Calls the service directly: the same messages as over gRPC, with no socket."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from env_service.runtime.service import Service
from stepwire.core.own import OwnEnvironment
from stepwire.net.allocator import keep_large_buffers
from stepwire.v1 import environment_pb2 as pb

_Serve = Callable[[Iterator[pb.SessionRequest]], Generator[pb.SessionResponse]]
_MIN_THREADED_COPIES = 16384  # fewer are stepped sooner than another core can wake


def connect(own: OwnEnvironment | None) -> "InProcessTransport":
    """To a new private service, which runs `own` on whichever thread calls it."""
    return InProcessTransport(Service({own.name: own} if own else {}, private=True))


class InProcessTransport:
    """A client's transport to a service in this process.

    Where it acts for a remote client, `is_connected` says whether that one is still there.
    """

    lease_seconds = 0.0

    def __init__(self, service: Service, is_connected: Callable[[], bool] = lambda: True) -> None:
        self._service, self._is_connected = service, is_connected
        self.call = self._service.call
        keep_large_buffers()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="environment")

    def link(self, session_id: str, copies: int) -> "InProcessLink":
        may_leave_thread = not self._service.registry.custom
        worker = self._worker if may_leave_thread and copies >= _MIN_THREADED_COPIES else None
        serve = partial(self._service.serve_session, is_connected=self._is_connected)
        return InProcessLink(serve, session_id, worker)

    def close(self) -> None:
        self._worker.shutdown()


class InProcessLink:
    """One session's stream. With a `worker`, a request runs while the client does other work."""

    def __init__(self, serve: _Serve, session_id: str, worker: ThreadPoolExecutor | None) -> None:
        self._session_id, self._worker = session_id, worker
        self._requests: deque[pb.SessionRequest] = deque()
        self._responses = serve(iter(self._requests.popleft, None))
        self._answer: Callable[[], pb.SessionResponse] = self._responses.__next__

    def send(self, request: pb.SessionRequest) -> None:
        request.session_id = self._session_id
        self._requests.append(request)
        if self._worker:
            self._answer = self._worker.submit(next, self._responses).result

    def receive(self, timeout: float) -> pb.SessionResponse:
        return self._answer()

    def close(self) -> None:
        if self._worker:
            self._worker.submit(self._responses.close).result()
        else:
            self._responses.close()
