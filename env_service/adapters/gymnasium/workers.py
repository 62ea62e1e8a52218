"""Copies that compute for long, shared between this process and helpers on the other cores."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from env_service.base import BatchedEnv, RestartingCopies
from stepwire.core.arrays import Batch, Flags, Integers
from stepwire.core.description import Description
from stepwire.core.masks import RESET_MASK
from stepwire.core.outcome import Endings, Info, Outcome
from stepwire.errors import EnvironmentFailedError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import write_batch
from stepwire.wire.outcomes import OutcomeReader
from stepwire.wire.values import encode_map

NAME = "helper"
"""What a helper calls a custom environment."""
CORES = os.cpu_count() or 1
_spare_helpers = threading.BoundedSemaphore(CORES)  # over all sessions


class Helper:
    """Speaks the contract's messages to `env_service.transport.worker_process`, over a socket pair."""

    def __init__(self, target: str, request: pb.Open, description: Description) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "env_service.transport.worker_process", target],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
        self._pipe = Connection(ours.detach())
        self._reader = OutcomeReader(description, request.copies)
        self.send(pb.SessionRequest(open=request))

    def send(self, request: pb.SessionRequest) -> None:
        self._pipe.send_bytes(request.SerializeToString())

    def receive(self) -> pb.SessionResponse:
        try:
            answer = pb.OfferRequest.FromString(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise EnvironmentFailedError(
                f"its process ended with status {self._process.wait()}"
            ) from None
        if answer.HasField("status"):
            raise EnvironmentFailedError(answer.status.message)
        return answer.session

    def outcome(self, *, stepped: bool) -> Outcome:
        return self._reader.read(self.receive().outcome, stepped=stepped)

    def close(self) -> None:
        self._pipe.close()
        threading.Thread(target=self._process.wait, daemon=True).start()


class ShardedBatch(RestartingCopies):
    """Copy i is seeded the same wherever it runs, so sharing out changes no result."""

    def __init__(
        self,
        here: Callable[[int], BatchedEnv],
        target: str,
        request: pb.Open,
        description: Description,
    ) -> None:
        super().__init__(request.copies)
        with ExitStack() as stack:
            parts = 1
            while parts < min(CORES, request.copies) and _spare_helpers.acquire(blocking=False):
                stack.callback(_spare_helpers.release)
                parts += 1
            self._edges = [request.copies * part // parts for part in range(parts + 1)]
            self._helpers = []
            for first, last in pairwise(self._edges[1:]):
                request.copies = last - first
                self._helpers.append(Helper(target, request, description))
                stack.callback(self._helpers[-1].close)
            self._own = here(self._edges[1])
            stack.callback(self._own.close)
            for helper in self._helpers:
                helper.receive()
            self._resources = stack.pop_all()

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        marked = np.split(np.isin(np.arange(self.count), copies), self._edges[1:-1])
        ours, *shares = (options | {RESET_MASK: share} for share in marked)
        for helper, first, share in zip(self._helpers, self._edges[1:], shares, strict=False):
            theirs = None if seed is None else (seed + first) % 2**64
            helper.send(pb.SessionRequest(reset=pb.Reset(seed=theirs, options=encode_map(share))))
        return self._join(self._own.reset(seed, ours), stepped=False)

    def step(self, actions: Batch) -> Outcome:
        for helper, (first, last) in zip(self._helpers, pairwise(self._edges[1:]), strict=True):
            request = pb.SessionRequest()
            write_batch(request.step.actions, [array[first:last] for array in actions])
            helper.send(request)
        return self._join(self._own.step([x[: self._edges[1]] for x in actions]), stepped=True)

    def close(self) -> None:
        self._resources.close()

    def _join(self, own: Outcome, *, stepped: bool) -> Outcome:
        outcomes = [own, *(helper.outcome(stepped=stepped) for helper in self._helpers)]
        placed = list(zip(self._edges, outcomes, strict=False))
        whole = Outcome(**_views(placed), rewards=_joined([each.rewards for each in outcomes]))
        if ended := [(first, each.endings) for first, each in placed if each.endings]:
            copies = np.concatenate([first + each.copies for first, each in ended])
            reasons = np.concatenate([each.reasons for _, each in ended])
            whole.endings = Endings(copies, reasons, **_views(ended))
        return whole


def _views(placed: Sequence[tuple[int, Outcome | Endings]]) -> dict[str, Any]:
    columns = zip(*(each.observations for _, each in placed), strict=True)
    return {
        "observations": [np.concatenate(column) for column in columns],
        "masks": _masks([each for _, each in placed]),
        "infos": {
            first + copy: info for first, each in placed for copy, info in each.infos.items()
        },
    }


def _masks(views: Sequence[Outcome | Endings]) -> Flags | None:
    """A process whose copies showed no mask allows them everything."""
    widths = [view.masks.shape[1] for view in views if view.masks is not None]
    if not widths:
        return None
    return np.concatenate(
        [
            np.ones((len(view.observations[0]), widths[0]), bool)
            if view.masks is None
            else view.masks
            for view in views
        ]
    )


def _joined(arrays: Sequence[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)
