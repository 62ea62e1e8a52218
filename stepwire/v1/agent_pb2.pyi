from stepwire.v1 import environment_pb2 as _environment_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Run(_message.Message):
    __slots__ = ("name", "environment", "status", "error", "created", "steps", "episodes", "seconds", "settings", "score", "curve")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CURVE_FIELD_NUMBER: _ClassVar[int]
    name: str
    environment: str
    status: str
    error: str
    created: str
    steps: int
    episodes: int
    seconds: float
    settings: _environment_pb2.Map
    score: _environment_pb2.Map
    curve: _containers.RepeatedCompositeFieldContainer[CurvePoint]
    def __init__(self, name: _Optional[str] = ..., environment: _Optional[str] = ..., status: _Optional[str] = ..., error: _Optional[str] = ..., created: _Optional[str] = ..., steps: _Optional[int] = ..., episodes: _Optional[int] = ..., seconds: _Optional[float] = ..., settings: _Optional[_Union[_environment_pb2.Map, _Mapping]] = ..., score: _Optional[_Union[_environment_pb2.Map, _Mapping]] = ..., curve: _Optional[_Iterable[_Union[CurvePoint, _Mapping]]] = ...) -> None: ...

class CurvePoint(_message.Message):
    __slots__ = ("steps", "episodes", "mean_return", "mean_reward")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    MEAN_RETURN_FIELD_NUMBER: _ClassVar[int]
    MEAN_REWARD_FIELD_NUMBER: _ClassVar[int]
    steps: int
    episodes: int
    mean_return: float
    mean_reward: float
    def __init__(self, steps: _Optional[int] = ..., episodes: _Optional[int] = ..., mean_return: _Optional[float] = ..., mean_reward: _Optional[float] = ...) -> None: ...

class ListOptionsRequest(_message.Message):
    __slots__ = ("environment",)
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    environment: str
    def __init__(self, environment: _Optional[str] = ...) -> None: ...

class ListOptionsResponse(_message.Message):
    __slots__ = ("options",)
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    options: _containers.RepeatedCompositeFieldContainer[_environment_pb2.Option]
    def __init__(self, options: _Optional[_Iterable[_Union[_environment_pb2.Option, _Mapping]]] = ...) -> None: ...

class StartRunRequest(_message.Message):
    __slots__ = ("name", "environment", "settings", "at", "episodes", "start_from", "recorded")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    START_FROM_FIELD_NUMBER: _ClassVar[int]
    RECORDED_FIELD_NUMBER: _ClassVar[int]
    name: str
    environment: _environment_pb2.Choice
    settings: _environment_pb2.Map
    at: _containers.RepeatedScalarFieldContainer[str]
    episodes: int
    start_from: str
    recorded: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., environment: _Optional[_Union[_environment_pb2.Choice, _Mapping]] = ..., settings: _Optional[_Union[_environment_pb2.Map, _Mapping]] = ..., at: _Optional[_Iterable[str]] = ..., episodes: _Optional[int] = ..., start_from: _Optional[str] = ..., recorded: _Optional[_Iterable[str]] = ...) -> None: ...

class StartRunResponse(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: Run
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...

class ListRunsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListRunsResponse(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[Run]
    def __init__(self, runs: _Optional[_Iterable[_Union[Run, _Mapping]]] = ...) -> None: ...

class WatchRunRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class WatchRunResponse(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: Run
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...

class StopRunRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class StopRunResponse(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: Run
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...

class ResumeRunRequest(_message.Message):
    __slots__ = ("name", "steps")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    name: str
    steps: int
    def __init__(self, name: _Optional[str] = ..., steps: _Optional[int] = ...) -> None: ...

class ResumeRunResponse(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: Run
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...

class EvaluateRunRequest(_message.Message):
    __slots__ = ("name", "environment", "episodes", "seed", "at")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    name: str
    environment: _environment_pb2.Choice
    episodes: int
    seed: int
    at: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., environment: _Optional[_Union[_environment_pb2.Choice, _Mapping]] = ..., episodes: _Optional[int] = ..., seed: _Optional[int] = ..., at: _Optional[_Iterable[str]] = ...) -> None: ...

class EvaluateRunResponse(_message.Message):
    __slots__ = ("score",)
    SCORE_FIELD_NUMBER: _ClassVar[int]
    score: _environment_pb2.Map
    def __init__(self, score: _Optional[_Union[_environment_pb2.Map, _Mapping]] = ...) -> None: ...

class DeleteRunRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteRunResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetPolicyRequest(_message.Message):
    __slots__ = ("name", "description_only")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_ONLY_FIELD_NUMBER: _ClassVar[int]
    name: str
    description_only: bool
    def __init__(self, name: _Optional[str] = ..., description_only: bool = ...) -> None: ...

class GetPolicyResponse(_message.Message):
    __slots__ = ("piece", "description")
    PIECE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    piece: bytes
    description: _environment_pb2.Description
    def __init__(self, piece: _Optional[bytes] = ..., description: _Optional[_Union[_environment_pb2.Description, _Mapping]] = ...) -> None: ...

class ActRequest(_message.Message):
    __slots__ = ("name", "rows", "observations", "masks", "steps_left")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    STEPS_LEFT_FIELD_NUMBER: _ClassVar[int]
    name: str
    rows: int
    observations: _containers.RepeatedCompositeFieldContainer[_environment_pb2.Array]
    masks: bytes
    steps_left: int
    def __init__(self, name: _Optional[str] = ..., rows: _Optional[int] = ..., observations: _Optional[_Iterable[_Union[_environment_pb2.Array, _Mapping]]] = ..., masks: _Optional[bytes] = ..., steps_left: _Optional[int] = ...) -> None: ...

class ActResponse(_message.Message):
    __slots__ = ("actions", "probabilities", "first_decision", "baseline")
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    FIRST_DECISION_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.RepeatedCompositeFieldContainer[_environment_pb2.Array]
    probabilities: bytes
    first_decision: int
    baseline: bytes
    def __init__(self, actions: _Optional[_Iterable[_Union[_environment_pb2.Array, _Mapping]]] = ..., probabilities: _Optional[bytes] = ..., first_decision: _Optional[int] = ..., baseline: _Optional[bytes] = ...) -> None: ...

class RewardRequest(_message.Message):
    __slots__ = ("name", "decisions", "rewards")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DECISIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    decisions: _containers.RepeatedScalarFieldContainer[int]
    rewards: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., decisions: _Optional[_Iterable[int]] = ..., rewards: _Optional[_Iterable[float]] = ...) -> None: ...

class RewardResponse(_message.Message):
    __slots__ = ("counted", "repeated", "late", "unknown")
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    REPEATED_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    counted: int
    repeated: int
    late: int
    unknown: int
    def __init__(self, counted: _Optional[int] = ..., repeated: _Optional[int] = ..., late: _Optional[int] = ..., unknown: _Optional[int] = ...) -> None: ...
