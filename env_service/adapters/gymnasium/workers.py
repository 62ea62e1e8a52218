"""Splits a batch between worker processes and, where it can hold copies too, this process."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import count, pairwise
from typing import Any

import numpy as np

from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.worker import Worker
from env_service.base import AutoresetBatch, BatchedEnv
from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.masks import RESET_MASK
from stepwire.core.outcome import Endings, Info, Outcome
from stepwire.core.resets import share_of
from stepwire.errors import EnvironmentFailedError, error_of, parts_of
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import write_batch
from stepwire.wire.frames import read_frame
from stepwire.wire.outcomes import OutcomeReader
from stepwire.wire.values import encode_map

CORES = os.cpu_count() or 1
_free_workers = threading.BoundedSemaphore(CORES)  # over all sessions
_NAME = "a shard"


class _Shard:
    """A worker's session with the copies from `first` up to `last`."""

    def __init__(self, findings: Findings, request: pb.Open, first: int, last: int) -> None:
        self.first, self.last, request.copies = first, last, last - first
        self.worker, self._sequence = Worker(), count(1)
        self.reader = OutcomeReader(findings.description, request.copies)
        self.worker.assign(findings._replace(needs_own_process=False), cores=1, text_options=True)
        self.send(pb.SessionRequest(open=request))

    def send(self, request: pb.SessionRequest) -> None:
        request.sequence = next(self._sequence)
        self.worker.send(request)

    def receive(self) -> pb.SessionResponse:
        try:
            return self.worker.receive()
        except EnvironmentFailedError as error:
            status, cause, *notes = parts_of(error)  # the whole session will say what it was doing
            cause = cause.partition(": ")[2] if cause.startswith(_NAME) else cause
            raise error_of(status, cause, *notes) from None

    def outcome(self, *, stepped: bool) -> Outcome:
        return self.reader.read(self.receive().outcome, stepped=stepped)

    def render(self, *, final: bool = False) -> Array | str:
        self.send(pb.SessionRequest(render=pb.Render(final=final)))
        return read_frame(self.receive().frame)


class MultiprocessBatch(AutoresetBatch):
    """A batch spread over the cores or, with no `local` share, with a process for each copy.

    Copy i gets the same seed wherever it runs.
    """

    def __init__(
        self, findings: Findings, copies: int, with_info: bool = False, render_mode: str = "",
        local: Callable[[int], BatchedEnv] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(copies)
        request = pb.Open(environment={"name": _NAME}, with_info=with_info, render_mode=render_mode)
        with ExitStack() as stack:
            parts = 1 if local else copies
            while parts < min(CORES, copies) and _free_workers.acquire(blocking=False):
                stack.callback(_free_workers.release)
                parts += 1
            self._bounds = [copies * part // parts for part in range(parts + 1)]
            self._shards: list[_Shard] = []
            stack.callback(lambda: Worker.close_all([shard.worker for shard in self._shards]))
            for bounds in pairwise(self._bounds[bool(local) :]):
                self._shards.append(_Shard(findings, request, *bounds))
            self._local = stack.enter_context(closing(local(self._bounds[1]))) if local else None
            for shard in self._shards:
                shard.receive(), shard.receive()  # to its job, and to Open
            self._resources = stack.pop_all()

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        options = options | {RESET_MASK: np.isin(np.arange(self.count), copies)}
        for shard in self._shards:
            theirs = None if seed is None else (seed + shard.first) % 2**64
            shard.reader.expect(share := share_of(options, shard.first, shard.last))
            shard.send(pb.SessionRequest(reset=pb.Reset(seed=theirs, options=encode_map(share))))
        share = share_of(options, 0, self._bounds[1])
        return self._join(self._local.reset(seed, share) if self._local else None, stepped=False)

    def step(self, actions: Batch) -> Outcome:
        for shard in self._shards:
            request = pb.SessionRequest()
            write_batch(request.step.actions, [x[shard.first : shard.last] for x in actions])
            shard.send(request)
        own = self._local.step([x[: self._bounds[1]] for x in actions]) if self._local else None
        return self._join(own, stepped=True)

    def render(self) -> Array | str:
        return self._shards[0].render()

    def render_final(self) -> Array | str:
        return self._shards[0].render(final=True)

    def render_others(self) -> Sequence[Array | str]:
        return [shard.render() for shard in self._shards[1:]]

    def close(self) -> None:
        self._resources.close()

    def _join(self, own: Outcome | None, *, stepped: bool) -> Outcome:
        outcomes = [own] if own else []
        outcomes += (shard.outcome(stepped=stepped) for shard in self._shards)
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
