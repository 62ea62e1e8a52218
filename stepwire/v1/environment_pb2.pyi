from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Control(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONTROL_UNSPECIFIED: _ClassVar[Control]
    CONTROL_RELEASED: _ClassVar[Control]
    CONTROL_STOPPED: _ClassVar[Control]
    CONTROL_OVERRIDDEN: _ClassVar[Control]

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_BOOL: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_UINT16: _ClassVar[DataType]
    DATA_TYPE_UINT32: _ClassVar[DataType]
    DATA_TYPE_UINT64: _ClassVar[DataType]
    DATA_TYPE_INT8: _ClassVar[DataType]
    DATA_TYPE_INT16: _ClassVar[DataType]
    DATA_TYPE_INT32: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
CONTROL_UNSPECIFIED: Control
CONTROL_RELEASED: Control
CONTROL_STOPPED: Control
CONTROL_OVERRIDDEN: Control
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_BOOL: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_UINT16: DataType
DATA_TYPE_UINT32: DataType
DATA_TYPE_UINT64: DataType
DATA_TYPE_INT8: DataType
DATA_TYPE_INT16: DataType
DATA_TYPE_INT32: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_FLOAT64: DataType

class ListEnvironmentsRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class ListEnvironmentsResponse(_message.Message):
    __slots__ = ("environments",)
    ENVIRONMENTS_FIELD_NUMBER: _ClassVar[int]
    environments: _containers.RepeatedCompositeFieldContainer[Listing]
    def __init__(self, environments: _Optional[_Iterable[_Union[Listing, _Mapping]]] = ...) -> None: ...

class Listing(_message.Message):
    __slots__ = ("name", "summary", "built_in", "options")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    BUILT_IN_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    summary: str
    built_in: bool
    options: _containers.RepeatedCompositeFieldContainer[Option]
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., built_in: bool = ..., options: _Optional[_Iterable[_Union[Option, _Mapping]]] = ...) -> None: ...

class Option(_message.Message):
    __slots__ = ("name", "help", "default_value", "is_file")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HELP_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    IS_FILE_FIELD_NUMBER: _ClassVar[int]
    name: str
    help: str
    default_value: Value
    is_file: bool
    def __init__(self, name: _Optional[str] = ..., help: _Optional[str] = ..., default_value: _Optional[_Union[Value, _Mapping]] = ..., is_file: bool = ...) -> None: ...

class Choice(_message.Message):
    __slots__ = ("name", "options")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    options: Map
    def __init__(self, name: _Optional[str] = ..., options: _Optional[_Union[Map, _Mapping]] = ...) -> None: ...

class DescribeEnvironmentRequest(_message.Message):
    __slots__ = ("environment",)
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    environment: Choice
    def __init__(self, environment: _Optional[_Union[Choice, _Mapping]] = ...) -> None: ...

class DescribeEnvironmentResponse(_message.Message):
    __slots__ = ("description",)
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    description: Description
    def __init__(self, description: _Optional[_Union[Description, _Mapping]] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("observation_space", "action_space", "discount", "time_limit", "max_copies", "fixed_copies", "exclusive", "step_seconds", "reward_levels", "has_masks", "has_model", "reward_window", "device", "action_names", "state_names", "grid", "render_modes", "independent_copies", "drift_steps", "autoreset_modes", "unbounded_actions", "metadata", "spec")
    OBSERVATION_SPACE_FIELD_NUMBER: _ClassVar[int]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    DISCOUNT_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_COPIES_FIELD_NUMBER: _ClassVar[int]
    FIXED_COPIES_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    STEP_SECONDS_FIELD_NUMBER: _ClassVar[int]
    REWARD_LEVELS_FIELD_NUMBER: _ClassVar[int]
    HAS_MASKS_FIELD_NUMBER: _ClassVar[int]
    HAS_MODEL_FIELD_NUMBER: _ClassVar[int]
    REWARD_WINDOW_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    ACTION_NAMES_FIELD_NUMBER: _ClassVar[int]
    STATE_NAMES_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODES_FIELD_NUMBER: _ClassVar[int]
    INDEPENDENT_COPIES_FIELD_NUMBER: _ClassVar[int]
    DRIFT_STEPS_FIELD_NUMBER: _ClassVar[int]
    AUTORESET_MODES_FIELD_NUMBER: _ClassVar[int]
    UNBOUNDED_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    observation_space: Space
    action_space: Space
    discount: float
    time_limit: int
    max_copies: int
    fixed_copies: bool
    exclusive: bool
    step_seconds: float
    reward_levels: _containers.RepeatedScalarFieldContainer[float]
    has_masks: bool
    has_model: bool
    reward_window: int
    device: Device
    action_names: _containers.RepeatedScalarFieldContainer[str]
    state_names: _containers.RepeatedScalarFieldContainer[str]
    grid: _containers.RepeatedScalarFieldContainer[str]
    render_modes: _containers.RepeatedScalarFieldContainer[str]
    independent_copies: bool
    drift_steps: int
    autoreset_modes: _containers.RepeatedScalarFieldContainer[str]
    unbounded_actions: bool
    metadata: Map
    spec: Spec
    def __init__(self, observation_space: _Optional[_Union[Space, _Mapping]] = ..., action_space: _Optional[_Union[Space, _Mapping]] = ..., discount: _Optional[float] = ..., time_limit: _Optional[int] = ..., max_copies: _Optional[int] = ..., fixed_copies: bool = ..., exclusive: bool = ..., step_seconds: _Optional[float] = ..., reward_levels: _Optional[_Iterable[float]] = ..., has_masks: bool = ..., has_model: bool = ..., reward_window: _Optional[int] = ..., device: _Optional[_Union[Device, _Mapping]] = ..., action_names: _Optional[_Iterable[str]] = ..., state_names: _Optional[_Iterable[str]] = ..., grid: _Optional[_Iterable[str]] = ..., render_modes: _Optional[_Iterable[str]] = ..., independent_copies: bool = ..., drift_steps: _Optional[int] = ..., autoreset_modes: _Optional[_Iterable[str]] = ..., unbounded_actions: bool = ..., metadata: _Optional[_Union[Map, _Mapping]] = ..., spec: _Optional[_Union[Spec, _Mapping]] = ...) -> None: ...

class Spec(_message.Message):
    __slots__ = ("id", "reward_threshold", "nondeterministic")
    ID_FIELD_NUMBER: _ClassVar[int]
    REWARD_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    NONDETERMINISTIC_FIELD_NUMBER: _ClassVar[int]
    id: str
    reward_threshold: float
    nondeterministic: bool
    def __init__(self, id: _Optional[str] = ..., reward_threshold: _Optional[float] = ..., nondeterministic: bool = ...) -> None: ...

class Device(_message.Message):
    __slots__ = ("control_period", "command_timeout", "manual_reset")
    CONTROL_PERIOD_FIELD_NUMBER: _ClassVar[int]
    COMMAND_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    MANUAL_RESET_FIELD_NUMBER: _ClassVar[int]
    control_period: float
    command_timeout: float
    manual_reset: bool
    def __init__(self, control_period: _Optional[float] = ..., command_timeout: _Optional[float] = ..., manual_reset: bool = ...) -> None: ...

class SessionRequest(_message.Message):
    __slots__ = ("session_id", "sequence", "expires_at", "open", "reset", "step", "close", "render")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    RENDER_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    sequence: int
    expires_at: float
    open: Open
    reset: Reset
    step: Step
    close: Close
    render: Render
    def __init__(self, session_id: _Optional[str] = ..., sequence: _Optional[int] = ..., expires_at: _Optional[float] = ..., open: _Optional[_Union[Open, _Mapping]] = ..., reset: _Optional[_Union[Reset, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ..., close: _Optional[_Union[Close, _Mapping]] = ..., render: _Optional[_Union[Render, _Mapping]] = ...) -> None: ...

class SessionResponse(_message.Message):
    __slots__ = ("sequence", "clock", "opened", "outcome", "closed", "frame")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    OPENED_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    clock: float
    opened: Description
    outcome: Outcome
    closed: Close
    frame: Frame
    def __init__(self, sequence: _Optional[int] = ..., clock: _Optional[float] = ..., opened: _Optional[_Union[Description, _Mapping]] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ..., closed: _Optional[_Union[Close, _Mapping]] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("environment", "copies", "lease_seconds", "with_info", "render_mode", "sends_heartbeats")
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WITH_INFO_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODE_FIELD_NUMBER: _ClassVar[int]
    SENDS_HEARTBEATS_FIELD_NUMBER: _ClassVar[int]
    environment: Choice
    copies: int
    lease_seconds: float
    with_info: bool
    render_mode: str
    sends_heartbeats: bool
    def __init__(self, environment: _Optional[_Union[Choice, _Mapping]] = ..., copies: _Optional[int] = ..., lease_seconds: _Optional[float] = ..., with_info: bool = ..., render_mode: _Optional[str] = ..., sends_heartbeats: bool = ...) -> None: ...

class HeartbeatRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class HeartbeatResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Reset(_message.Message):
    __slots__ = ("seed", "options")
    SEED_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    seed: int
    options: Map
    def __init__(self, seed: _Optional[int] = ..., options: _Optional[_Union[Map, _Mapping]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("actions",)
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.RepeatedCompositeFieldContainer[Array]
    def __init__(self, actions: _Optional[_Iterable[_Union[Array, _Mapping]]] = ...) -> None: ...

class Close(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Render(_message.Message):
    __slots__ = ("final", "every_copy")
    FINAL_FIELD_NUMBER: _ClassVar[int]
    EVERY_COPY_FIELD_NUMBER: _ClassVar[int]
    final: bool
    every_copy: bool
    def __init__(self, final: bool = ..., every_copy: bool = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("pixels", "text", "value", "others")
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    pixels: Array
    text: str
    value: Value
    others: _containers.RepeatedCompositeFieldContainer[Frame]
    def __init__(self, pixels: _Optional[_Union[Array, _Mapping]] = ..., text: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., others: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("observations", "rewards", "masks", "endings", "infos", "overrides", "late_rewards")
    class InfosEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Map
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Map, _Mapping]] = ...) -> None: ...
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    ENDINGS_FIELD_NUMBER: _ClassVar[int]
    INFOS_FIELD_NUMBER: _ClassVar[int]
    OVERRIDES_FIELD_NUMBER: _ClassVar[int]
    LATE_REWARDS_FIELD_NUMBER: _ClassVar[int]
    observations: _containers.RepeatedCompositeFieldContainer[Array]
    rewards: Array
    masks: bytes
    endings: Endings
    infos: _containers.MessageMap[int, Map]
    overrides: Overrides
    late_rewards: LateRewards
    def __init__(self, observations: _Optional[_Iterable[_Union[Array, _Mapping]]] = ..., rewards: _Optional[_Union[Array, _Mapping]] = ..., masks: _Optional[bytes] = ..., endings: _Optional[_Union[Endings, _Mapping]] = ..., infos: _Optional[_Mapping[int, Map]] = ..., overrides: _Optional[_Union[Overrides, _Mapping]] = ..., late_rewards: _Optional[_Union[LateRewards, _Mapping]] = ...) -> None: ...

class Endings(_message.Message):
    __slots__ = ("copies", "reasons", "observations", "masks", "infos")
    class InfosEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Map
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Map, _Mapping]] = ...) -> None: ...
    COPIES_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    INFOS_FIELD_NUMBER: _ClassVar[int]
    copies: bytes
    reasons: bytes
    observations: _containers.RepeatedCompositeFieldContainer[Array]
    masks: bytes
    infos: _containers.MessageMap[int, Map]
    def __init__(self, copies: _Optional[bytes] = ..., reasons: _Optional[bytes] = ..., observations: _Optional[_Iterable[_Union[Array, _Mapping]]] = ..., masks: _Optional[bytes] = ..., infos: _Optional[_Mapping[int, Map]] = ...) -> None: ...

class Overrides(_message.Message):
    __slots__ = ("copies", "actions")
    COPIES_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    copies: bytes
    actions: _containers.RepeatedCompositeFieldContainer[Array]
    def __init__(self, copies: _Optional[bytes] = ..., actions: _Optional[_Iterable[_Union[Array, _Mapping]]] = ...) -> None: ...

class LateRewards(_message.Message):
    __slots__ = ("sequences", "copies", "rewards")
    SEQUENCES_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    sequences: bytes
    copies: bytes
    rewards: bytes
    def __init__(self, sequences: _Optional[bytes] = ..., copies: _Optional[bytes] = ..., rewards: _Optional[bytes] = ...) -> None: ...

class OperateRequest(_message.Message):
    __slots__ = ("name", "control", "action")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    control: Control
    action: _containers.RepeatedCompositeFieldContainer[Array]
    def __init__(self, name: _Optional[str] = ..., control: _Optional[_Union[Control, str]] = ..., action: _Optional[_Iterable[_Union[Array, _Mapping]]] = ...) -> None: ...

class OperateResponse(_message.Message):
    __slots__ = ("control", "in_use", "moving", "action_space", "failure")
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    IN_USE_FIELD_NUMBER: _ClassVar[int]
    MOVING_FIELD_NUMBER: _ClassVar[int]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    control: Control
    in_use: bool
    moving: bool
    action_space: Space
    failure: str
    def __init__(self, control: _Optional[_Union[Control, str]] = ..., in_use: bool = ..., moving: bool = ..., action_space: _Optional[_Union[Space, _Mapping]] = ..., failure: _Optional[str] = ...) -> None: ...

class OfferResponse(_message.Message):
    __slots__ = ("list", "describe", "model", "session", "operate", "heartbeat")
    LIST_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    OPERATE_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    list: ListEnvironmentsRequest
    describe: DescribeEnvironmentRequest
    model: GetModelRequest
    session: SessionRequest
    operate: OperateRequest
    heartbeat: HeartbeatRequest
    def __init__(self, list: _Optional[_Union[ListEnvironmentsRequest, _Mapping]] = ..., describe: _Optional[_Union[DescribeEnvironmentRequest, _Mapping]] = ..., model: _Optional[_Union[GetModelRequest, _Mapping]] = ..., session: _Optional[_Union[SessionRequest, _Mapping]] = ..., operate: _Optional[_Union[OperateRequest, _Mapping]] = ..., heartbeat: _Optional[_Union[HeartbeatRequest, _Mapping]] = ...) -> None: ...

class OfferRequest(_message.Message):
    __slots__ = ("list", "describe", "model", "session", "operate", "status", "heartbeat")
    LIST_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    OPERATE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    list: ListEnvironmentsResponse
    describe: DescribeEnvironmentResponse
    model: GetModelResponse
    session: SessionResponse
    operate: OperateResponse
    status: Status
    heartbeat: HeartbeatResponse
    def __init__(self, list: _Optional[_Union[ListEnvironmentsResponse, _Mapping]] = ..., describe: _Optional[_Union[DescribeEnvironmentResponse, _Mapping]] = ..., model: _Optional[_Union[GetModelResponse, _Mapping]] = ..., session: _Optional[_Union[SessionResponse, _Mapping]] = ..., operate: _Optional[_Union[OperateResponse, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., heartbeat: _Optional[_Union[HeartbeatResponse, _Mapping]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class Space(_message.Message):
    __slots__ = ("discrete", "box", "multi_discrete", "multi_binary", "tuple", "dict", "text", "sequence", "graph", "one_of", "custom")
    class Discrete(_message.Message):
        __slots__ = ("n", "start", "type")
        N_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        n: int
        start: int
        type: DataType
        def __init__(self, n: _Optional[int] = ..., start: _Optional[int] = ..., type: _Optional[_Union[DataType, str]] = ...) -> None: ...
    class Box(_message.Message):
        __slots__ = ("low", "high")
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        low: Array
        high: Array
        def __init__(self, low: _Optional[_Union[Array, _Mapping]] = ..., high: _Optional[_Union[Array, _Mapping]] = ...) -> None: ...
    class MultiDiscrete(_message.Message):
        __slots__ = ("n", "start")
        N_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        n: Array
        start: Array
        def __init__(self, n: _Optional[_Union[Array, _Mapping]] = ..., start: _Optional[_Union[Array, _Mapping]] = ...) -> None: ...
    class MultiBinary(_message.Message):
        __slots__ = ("shape",)
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...
    class Tuple(_message.Message):
        __slots__ = ("spaces",)
        SPACES_FIELD_NUMBER: _ClassVar[int]
        spaces: _containers.RepeatedCompositeFieldContainer[Space]
        def __init__(self, spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...
    class Dict(_message.Message):
        __slots__ = ("keys", "spaces")
        KEYS_FIELD_NUMBER: _ClassVar[int]
        SPACES_FIELD_NUMBER: _ClassVar[int]
        keys: _containers.RepeatedScalarFieldContainer[str]
        spaces: _containers.RepeatedCompositeFieldContainer[Space]
        def __init__(self, keys: _Optional[_Iterable[str]] = ..., spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...
    class Text(_message.Message):
        __slots__ = ("min_length", "max_length", "characters")
        MIN_LENGTH_FIELD_NUMBER: _ClassVar[int]
        MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
        CHARACTERS_FIELD_NUMBER: _ClassVar[int]
        min_length: int
        max_length: int
        characters: str
        def __init__(self, min_length: _Optional[int] = ..., max_length: _Optional[int] = ..., characters: _Optional[str] = ...) -> None: ...
    class Sequence(_message.Message):
        __slots__ = ("space", "stack")
        SPACE_FIELD_NUMBER: _ClassVar[int]
        STACK_FIELD_NUMBER: _ClassVar[int]
        space: Space
        stack: bool
        def __init__(self, space: _Optional[_Union[Space, _Mapping]] = ..., stack: bool = ...) -> None: ...
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    MULTI_DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_BINARY_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_FIELD_NUMBER: _ClassVar[int]
    discrete: Space.Discrete
    box: Space.Box
    multi_discrete: Space.MultiDiscrete
    multi_binary: Space.MultiBinary
    tuple: Space.Tuple
    dict: Space.Dict
    text: Space.Text
    sequence: Space.Sequence
    graph: Space.Tuple
    one_of: Space.Tuple
    custom: str
    def __init__(self, discrete: _Optional[_Union[Space.Discrete, _Mapping]] = ..., box: _Optional[_Union[Space.Box, _Mapping]] = ..., multi_discrete: _Optional[_Union[Space.MultiDiscrete, _Mapping]] = ..., multi_binary: _Optional[_Union[Space.MultiBinary, _Mapping]] = ..., tuple: _Optional[_Union[Space.Tuple, _Mapping]] = ..., dict: _Optional[_Union[Space.Dict, _Mapping]] = ..., text: _Optional[_Union[Space.Text, _Mapping]] = ..., sequence: _Optional[_Union[Space.Sequence, _Mapping]] = ..., graph: _Optional[_Union[Space.Tuple, _Mapping]] = ..., one_of: _Optional[_Union[Space.Tuple, _Mapping]] = ..., custom: _Optional[str] = ...) -> None: ...

class Array(_message.Message):
    __slots__ = ("type", "data", "shape", "values")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    type: DataType
    data: bytes
    shape: _containers.RepeatedScalarFieldContainer[int]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, type: _Optional[_Union[DataType, str]] = ..., data: _Optional[bytes] = ..., shape: _Optional[_Iterable[int]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("flag", "integer", "number", "text", "binary", "array", "list", "map", "file", "big_integer")
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    BINARY_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    MAP_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    BIG_INTEGER_FIELD_NUMBER: _ClassVar[int]
    flag: bool
    integer: int
    number: float
    text: str
    binary: bytes
    array: Array
    list: List
    map: Map
    file: File
    big_integer: bytes
    def __init__(self, flag: bool = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., text: _Optional[str] = ..., binary: _Optional[bytes] = ..., array: _Optional[_Union[Array, _Mapping]] = ..., list: _Optional[_Union[List, _Mapping]] = ..., map: _Optional[_Union[Map, _Mapping]] = ..., file: _Optional[_Union[File, _Mapping]] = ..., big_integer: _Optional[bytes] = ...) -> None: ...

class List(_message.Message):
    __slots__ = ("values", "kind", "names")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[List.Kind]
        KIND_TUPLE: _ClassVar[List.Kind]
        KIND_SET: _ClassVar[List.Kind]
        KIND_FROZEN_SET: _ClassVar[List.Kind]
        KIND_KEYS: _ClassVar[List.Kind]
        KIND_ARRAY: _ClassVar[List.Kind]
        KIND_PAIRS: _ClassVar[List.Kind]
        KIND_RECORD: _ClassVar[List.Kind]
    KIND_UNSPECIFIED: List.Kind
    KIND_TUPLE: List.Kind
    KIND_SET: List.Kind
    KIND_FROZEN_SET: List.Kind
    KIND_KEYS: List.Kind
    KIND_ARRAY: List.Kind
    KIND_PAIRS: List.Kind
    KIND_RECORD: List.Kind
    VALUES_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    kind: List.Kind
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., kind: _Optional[_Union[List.Kind, str]] = ..., names: _Optional[_Iterable[str]] = ...) -> None: ...

class Map(_message.Message):
    __slots__ = ("entries", "order")
    class EntriesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.MessageMap[str, Value]
    order: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, entries: _Optional[_Mapping[str, Value]] = ..., order: _Optional[_Iterable[str]] = ...) -> None: ...

class File(_message.Message):
    __slots__ = ("name", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    content: bytes
    def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class GetModelRequest(_message.Message):
    __slots__ = ("environment",)
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    environment: Choice
    def __init__(self, environment: _Optional[_Union[Choice, _Mapping]] = ...) -> None: ...

class GetModelResponse(_message.Message):
    __slots__ = ("starts", "pairs", "successors", "probabilities", "rewards", "terminal")
    STARTS_FIELD_NUMBER: _ClassVar[int]
    PAIRS_FIELD_NUMBER: _ClassVar[int]
    SUCCESSORS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    starts: bytes
    pairs: bytes
    successors: bytes
    probabilities: bytes
    rewards: bytes
    terminal: bytes
    def __init__(self, starts: _Optional[bytes] = ..., pairs: _Optional[bytes] = ..., successors: _Optional[bytes] = ..., probabilities: _Optional[bytes] = ..., rewards: _Optional[bytes] = ..., terminal: _Optional[bytes] = ...) -> None: ...
