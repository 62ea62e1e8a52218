"""Splits a batch of slow environments between this process and worker processes."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import count, pairwise
from typing import Any

import numpy as np
from google.protobuf import proto

from env_service.base import AutoresetBatch, BatchedEnv
from stepwire.core.arrays import Batch, Integers
from stepwire.core.description import Description
from stepwire.core.masks import RESET_MASK
from stepwire.core.outcome import Endings, Info, Outcome
from stepwire.core.resets import share_of
from stepwire.errors import EnvironmentFailedError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import write_batch
from stepwire.wire.outcomes import OutcomeReader
from stepwire.wire.values import encode_map

OpenBatch = Callable[[int], BatchedEnv]

NAME = "worker"
"""The name under which a worker serves its environment."""
CORES = os.cpu_count() or 1
_free_workers = threading.BoundedSemaphore(CORES)  # over all sessions


class Worker:
    """A process that steps some of a batch's copies, by length-prefixed messages on its pipes."""

    def __init__(self, target: str, request: pb.Open, description: Description) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "env_service.transport.worker_process", target],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the service, which then closes its workers
        )
        self.reader, self._sequence = OutcomeReader(description, request.copies), count(1)
        self.send(pb.SessionRequest(open=request, session_id="the only session"))

    def send(self, request: pb.SessionRequest) -> None:
        request.sequence = next(self._sequence)
        with suppress(OSError):  # if it has died, `receive` says how
            proto.serialize_length_prefixed(request, self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> pb.SessionResponse:
        answer = proto.parse_length_prefixed(pb.OfferRequest, self._process.stdout)
        if answer is None:
            raise EnvironmentFailedError(f"its process ended with status {self._process.wait()}")
        if answer.HasField("status"):
            raise EnvironmentFailedError(answer.status.message)
        return answer.session

    def outcome(self, *, stepped: bool) -> Outcome:
        return self.reader.read(self.receive().outcome, stepped=stepped)

    def close(self) -> None:
        """Close its input, which ends it, without waiting for a step that may hang."""
        threading.Thread(target=self._process.communicate, daemon=True).start()


class MultiprocessBatch(AutoresetBatch):
    """A batch spread over the cores. Copy i gets the same seed wherever it runs."""

    def __init__(
        self, local: OpenBatch, target: str, request: pb.Open, description: Description
    ) -> None:
        super().__init__(request.copies)
        with ExitStack() as stack:
            parts = 1
            while parts < min(CORES, self.count) and _free_workers.acquire(blocking=False):
                stack.callback(_free_workers.release)
                parts += 1
            self._bounds = [self.count * part // parts for part in range(parts + 1)]
            self._workers = []
            for first, last in pairwise(self._bounds[1:]):
                request.copies = last - first
                worker = Worker(target, request, description)
                self._workers.append(stack.enter_context(closing(worker)))
            self._local = stack.enter_context(closing(local(self._bounds[1])))
            for worker in self._workers:
                worker.receive()
            self._resources = stack.pop_all()

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        options = options | {RESET_MASK: np.isin(np.arange(self.count), copies)}
        ours, *shares = (share_of(options, *bounds) for bounds in pairwise(self._bounds))
        for worker, first, share in zip(self._workers, self._bounds[1:], shares, strict=False):
            theirs = None if seed is None else (seed + first) % 2**64
            worker.reader.expect(share)
            worker.send(pb.SessionRequest(reset=pb.Reset(seed=theirs, options=encode_map(share))))
        return self._join(self._local.reset(seed, ours), stepped=False)

    def step(self, actions: Batch) -> Outcome:
        for worker, (first, last) in zip(self._workers, pairwise(self._bounds[1:]), strict=True):
            request = pb.SessionRequest()
            write_batch(request.step.actions, [array[first:last] for array in actions])
            worker.send(request)
        return self._join(self._local.step([x[: self._bounds[1]] for x in actions]), stepped=True)

    def close(self) -> None:
        self._resources.close()

    def _join(self, own: Outcome, *, stepped: bool) -> Outcome:
        outcomes = [own, *(worker.outcome(stepped=stepped) for worker in self._workers)]
        placed = list(zip(self._bounds, outcomes, strict=False))
        whole = Outcome(**_concatenate(placed))
        if stepped:
            whole.rewards = np.hstack([each.rewards for each in outcomes])  # type: ignore[misc]
        if ended := [(first, each.endings) for first, each in placed if each.endings]:
            copies = np.concatenate([first + each.copies for first, each in ended])
            reasons = np.concatenate([each.reasons for _, each in ended])
            whole.endings = Endings(copies, reasons, **_concatenate(ended))
        return whole


def _concatenate(placed: Sequence[tuple[int, Outcome | Endings]]) -> dict[str, Any]:
    """The observations, masks and infos of several parts, each given with its first copy."""
    parts = [part for _, part in placed]
    leaves = zip(*(part.observations for part in parts), strict=True)
    infos = {first + copy: info for first, part in placed for copy, info in part.infos.items()}
    masks = None
    if widths := [part.masks.shape[1] for part in parts if part.masks is not None]:
        allow_all = [np.ones((len(part.observations[0]), widths[0]), bool) for part in parts]
        pairs = zip(parts, allow_all, strict=True)
        masks = np.concatenate([ones if part.masks is None else part.masks for part, ones in pairs])
    return {"observations": list(map(np.concatenate, leaves)), "masks": masks, "infos": infos}
