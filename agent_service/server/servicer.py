"""The agent's calls as gRPC handlers."""

import json
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np

from agent_service.client import Record
from agent_service.server.manager import Manager
from agent_service.server.store import zipped
from agent_service.sources.registry import LOCAL
from stepwire.core import limits
from stepwire.errors import InvalidInputError, LimitError
from stepwire.net.listener import StreamLimit
from stepwire.v1 import agent_pb2 as pb
from stepwire.v1.agent_pb2_grpc import AgentServiceServicer
from stepwire.wire.arrays import read_batch, write_batch
from stepwire.wire.descriptions import encode_description
from stepwire.wire.status import answering, as_status
from stepwire.wire.values import decode_map, encode_map

_MOST_VALUES = 1 << 25  # rows times actions

Context = grpc.ServicerContext


class Servicer(AgentServiceServicer):
    """Slow calls count as streams, so that they cannot take the threads that Act needs."""

    def __init__(self, manager: Manager, streams: StreamLimit) -> None:
        self._manager, self._streams = manager, streams

    @answering
    def ListOptions(self, request: pb.ListOptionsRequest) -> pb.ListOptionsResponse:
        if request.environment in LOCAL:
            return pb.ListOptionsResponse()
        listing = self._manager.directory.listing(request.environment)
        return pb.ListOptionsResponse(options=listing.options)

    @answering
    def StartRun(self, request: pb.StartRunRequest) -> pb.StartRunResponse:
        env, episodes = request.environment, _optional(request, "episodes")
        how = {key: getattr(request, key) for key in ("name", "at", "start_from", "recorded")}
        with self._streams:
            options, settings = decode_map(env.options), decode_map(request.settings)
            record = self._manager.start(env.name, options, settings, episodes=episodes, **how)
        return pb.StartRunResponse(run=_encode(record))

    @answering
    def ListRuns(self, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        return pb.ListRunsResponse(runs=map(_encode, self._manager.records()))

    def WatchRun(
        self, request: pb.WatchRunRequest, context: Context
    ) -> Iterator[pb.WatchRunResponse]:
        with as_status(context), self._streams:
            for record in self._manager.watch(request.name):
                if not context.is_active():
                    return
                if record:
                    yield pb.WatchRunResponse(run=_encode(record))

    @answering
    def StopRun(self, request: pb.StopRunRequest) -> pb.StopRunResponse:
        return pb.StopRunResponse(run=_encode(self._manager.stop(request.name)))

    @answering
    def ResumeRun(self, request: pb.ResumeRunRequest) -> pb.ResumeRunResponse:
        return pb.ResumeRunResponse(run=_encode(self._manager.resume(request.name, request.steps)))

    @answering
    def EvaluateRun(self, request: pb.EvaluateRunRequest) -> pb.EvaluateRunResponse:
        env, options = request.environment.name, decode_map(request.environment.options)
        how = {name: _optional(request, name) for name in ("episodes", "seed")}
        with self._streams:
            score = self._manager.evaluate(request.name, env, options, request.at, **how)
        return pb.EvaluateRunResponse(score=encode_map(json.loads(json.dumps(score))))

    @answering
    def DeleteRun(self, request: pb.DeleteRunRequest) -> pb.DeleteRunResponse:
        self._manager.delete(request.name)
        return pb.DeleteRunResponse()

    def GetPolicy(
        self, request: pb.GetPolicyRequest, context: Context
    ) -> Iterator[pb.GetPolicyResponse]:
        with as_status(context), self._streams:
            description = self._manager.store.open(request.name).description
            yield pb.GetPolicyResponse(description=encode_description(description))
            if not request.description_only:
                for piece in zipped(self._manager.store.open_with_policy(request.name)):
                    yield pb.GetPolicyResponse(piece=piece)

    @answering
    def Act(self, request: pb.ActRequest) -> pb.ActResponse:
        actor, rows = self._manager.actor(request.name), request.rows
        problem = actor.run.problem
        values = problem.action_grid.count if actor.run.settings.features else 1
        if not 1 <= rows <= min(limits.COPIES, _MOST_VALUES // values):
            raise (LimitError if rows else InvalidInputError)(f"Act cannot take {rows:,} rows")
        observations = read_batch(request.observations, problem.description.observations, rows)
        sent = np.frombuffer(request.masks, "u1") if request.masks else None
        masks = problem.check_masks(observations, sent)
        learning = self._manager.scheduler.status(request.name) is not None
        decided = actor.act(observations, masks, request.steps_left, learning)
        response = pb.ActResponse(
            probabilities=decided.probabilities.tobytes(), first_decision=decided.first_id
        )
        write_batch(response.actions, decided.actions)
        if decided.baseline is not None:
            response.baseline = decided.baseline.tobytes()
        self._manager.counts["decisions"] += rows
        return response

    @answering
    def Reward(self, request: pb.RewardRequest) -> pb.RewardResponse:
        decisions = np.array(request.decisions, np.uint64)
        rewards = np.array(request.rewards, float)
        counts = self._manager.actor(request.name).reward(decisions, rewards)
        self._manager.counts.update(counts)
        return pb.RewardResponse(**counts)


def _optional(request: Any, name: str) -> int | None:
    return getattr(request, name) if request.HasField(name) else None


def _encode(record: Record) -> pb.Run:
    maps: Record = {key: encode_map(record[key]) for key in ("settings", "score")}
    maps["curve"] = [point._asdict() for point in record.get("curve", ())]
    return pb.Run(**record | maps)
