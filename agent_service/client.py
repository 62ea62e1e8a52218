"""The client of an agent service."""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
from numpy.typing import ArrayLike

from agent_service.config.settings import Settings, check_scoring, read_files
from agent_service.runs.storage import creating
from stepwire.core.arrays import Array, Batch, Floats
from stepwire.core.description import Description
from stepwire.core.files import read_with_companions
from stepwire.errors import InvalidInputError
from stepwire.net.channels import Channel
from stepwire.net.security import Security
from stepwire.v1 import agent_pb2 as pb
from stepwire.v1.agent_pb2_grpc import AgentServiceStub
from stepwire.v1.environment_pb2 import Choice
from stepwire.wire.arrays import from_bytes, read_batch, write_batch
from stepwire.wire.descriptions import decode_description
from stepwire.wire.values import decode_map, encode_map

DEFAULT_ADDRESS = "127.0.0.1:50052"
_QUICK_SECONDS = 30.0

Options = dict[str, Any]
Record = dict[str, Any]
"""A run, with the fields of `Run` in agent.proto."""


class Decision(NamedTuple):
    action: Any
    probability: float
    id: int
    baseline: bool


class Decisions(NamedTuple):
    """Each has a row for each observation."""

    actions: Any
    probabilities: Floats
    ids: Array
    baseline: Array


class Agent(AbstractContextManager["Agent"]):
    """agent.proto documents each call. Close it, or use it in a `with` block."""

    def __init__(self, address: str = DEFAULT_ADDRESS, security: Security | None = None) -> None:
        self._channel = Channel(address, security)
        self._stub = AgentServiceStub(self._channel.grpc)
        self._descriptions: dict[str, Description] = {}

    def start(
        self,
        env: str,
        /,
        options: Options | None = None,
        *,
        name: str = "",
        at: Sequence[str] = (),
        episodes: int | None = None,
        start_from: str = "",
        recorded: Sequence[str] = (),
        **settings: Any,
    ) -> Record:
        """As `agent_service.train`, but it returns at once, and runs are known by their names."""
        check_scoring(episodes)
        settings |= read_files(Settings.parse(settings, "setting"))
        request = pb.StartRunRequest(
            name=name, at=at, episodes=episodes, start_from=start_from, recorded=recorded
        )
        request.environment.CopyFrom(self._choice(env, options))
        request.settings.CopyFrom(encode_map(settings))
        record = _decode(self._call(self._stub.StartRun, request, None).run)
        self._descriptions.pop(record["name"], None)
        return record

    def runs(self) -> list[Record]:
        return [*map(_decode, self._call(self._stub.ListRuns, pb.ListRunsRequest()).runs)]

    def watch(self, name: str) -> Iterator[Record]:
        for response in self._stream(self._stub.WatchRun, pb.WatchRunRequest(name=name)):
            yield _decode(response.run)

    def stop(self, name: str) -> Record:
        return _decode(self._call(self._stub.StopRun, pb.StopRunRequest(name=name)).run)

    def resume(self, name: str, steps: int | None = None) -> Record:
        if (steps or 0) < 0:
            raise InvalidInputError("steps must be at least 1")
        request = pb.ResumeRunRequest(name=name, steps=steps)
        return _decode(self._call(self._stub.ResumeRun, request).run)

    def evaluate(
        self,
        name: str,
        options: Options | None = None,
        *,
        env: str | None = None,
        **how: Any,
    ) -> dict[str, Any]:
        """`how` may give `episodes`, `seed` and `at`."""
        check_scoring(how.get("episodes"), how.get("seed"), fewest=1)
        choice = self._choice(env or next(self.watch(name))["environment"], options)
        request = pb.EvaluateRunRequest(name=name, environment=choice, **how)
        return decode_map(self._call(self._stub.EvaluateRun, request, None).score)

    def delete(self, name: str) -> None:
        self._call(self._stub.DeleteRun, pb.DeleteRunRequest(name=name))
        self._descriptions.pop(name, None)

    def fetch(self, name: str, out: str | Path) -> Path:
        """Copy a run's policy to a new folder, which `load_policy` and `--from` then take."""
        with tempfile.TemporaryFile() as file:
            for response in self._stream(self._stub.GetPolicy, pb.GetPolicyRequest(name=name)):
                file.write(response.piece)
            with zipfile.ZipFile(file) as archive, creating(folder := Path(out)):
                archive.extractall(folder, sorted(archive.namelist(), key="run.json".__eq__))
        return folder

    def act(
        self, name: str, observation: Any, mask: ArrayLike | None = None, steps_left: int = 0
    ) -> Decision:
        """The action for one observation, both as Gymnasium has them."""
        description = self._description(name)
        batch = description.observations.pack(observation)
        actions, response = self._act(name, batch, mask, steps_left)
        probability = from_bytes(response.probabilities, "<f8", (1,), "probabilities").item()
        action = description.actions.unstack(actions)[0]
        return Decision(action, probability, response.first_decision, response.baseline == b"\1")

    def act_many(
        self, name: str, observations: Any, masks: ArrayLike | None = None, steps_left: int = 0
    ) -> Decisions:
        """The actions for a batch, both as a vector environment has them."""
        description = self._description(name)
        rows = len(np.atleast_1d(description.observations.split(observations)[0]))
        batch = description.observations.pack(observations, rows)
        actions, response = self._act(name, batch, masks, steps_left)
        return Decisions(
            description.actions.unpack(actions),
            from_bytes(response.probabilities, "<f8", (rows,), "probabilities"),
            np.arange(rows, dtype=np.uint64) + np.uint64(response.first_decision),
            from_bytes(response.baseline or bytes(rows), bool, (rows,), "baseline"),
        )

    def reward(self, name: str, decisions: ArrayLike, rewards: ArrayLike = 1.0) -> dict[str, int]:
        """One decision's reward, or many. Counts those counted, repeated, late and unknown."""
        ids = np.array(decisions, np.uint64, ndmin=1)
        ids, amounts = np.broadcast_arrays(ids, np.array(rewards, float))
        request = pb.RewardRequest(name=name, decisions=ids.tolist(), rewards=amounts.tolist())
        response = self._call(self._stub.Reward, request)
        return {field.name: getattr(response, field.name) for field in response.DESCRIPTOR.fields}

    def close(self) -> None:
        self._channel.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _act(
        self, name: str, observations: Batch, masks: ArrayLike | None, steps_left: int
    ) -> tuple[Batch, pb.ActResponse]:
        request = pb.ActRequest(name=name, rows=len(observations[0]), steps_left=steps_left)
        write_batch(request.observations, observations)
        if masks is not None:
            request.masks = np.array(masks, bool).tobytes()
        response = self._call(self._stub.Act, request)
        actions = read_batch(response.actions, self._descriptions[name].actions, request.rows)
        return actions, response

    def _description(self, name: str) -> Description:
        if name not in self._descriptions:
            request = pb.GetPolicyRequest(name=name, description_only=True)
            (response,) = self._stream(self._stub.GetPolicy, request)
            self._descriptions[name] = decode_description(response.description)
        return self._descriptions[name]

    def _choice(self, env: str, options: Options | None) -> Choice:
        if options:
            request = pb.ListOptionsRequest(environment=env)
            listed = self._call(self._stub.ListOptions, request).options
            options = read_with_companions(options, {each.name for each in listed if each.is_file})
        return Choice(name=env, options=encode_map(options or {}))

    def _call(self, method: Any, request: Any, timeout: float | None = _QUICK_SECONDS) -> Any:
        try:
            return method(request, timeout=timeout, metadata=self._channel.metadata)
        except grpc.RpcError as failure:
            raise self._channel.error(failure.code(), failure.details()) from None

    def _stream(self, method: Any, request: Any) -> Iterator[Any]:
        call = method(request, metadata=self._channel.metadata)
        with self._channel.calling():
            try:
                yield from call
            finally:
                call.cancel()


def _decode(run: pb.Run) -> Record:
    record = {field.name: getattr(run, field.name) for field in run.DESCRIPTOR.fields}
    curve = [(p.steps, p.episodes, p.mean_return, p.mean_reward) for p in run.curve]
    maps = {"settings": decode_map(run.settings), "score": decode_map(run.score)}
    return record | maps | {"curve": curve}
