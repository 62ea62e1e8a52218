"""The fields of run.json, and what each may hold."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from agent_service.config.settings import ResolvedSettings, file_settings
from agent_service.core.problem import Objective
from agent_service.runs.policy_kinds import LINEAR
from agent_service.runs.score_report import score_lines

FORMAT = 2

Count = Annotated[int, Field(ge=0, lt=1 << 63)]
Interval = Annotated[list[float], Field(min_length=2, max_length=2)] | None


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class _Endpoint(_Strict, extra="forbid"):
    at: list[str] = []
    in_process: bool = False
    image: str | None = None
    await_device: str | None = None


class _Score(_Strict, extra="allow"):
    """Which of these are present depends on the source of the run's steps."""

    episodes: Count = 0
    cut_short: Count = 0
    objective: Objective = "total"
    mean_return: float | None = None
    mean_discounted_return: float | None = None
    mean_reward: float = 0
    mean_length: float = 0
    score: float | None = None
    interval: Interval = None
    score_interval: Interval = None
    exact_value: float | None = None
    optimal_value: float = 0
    gap: float | None = None
    exact_time_limit: Count | None = None
    value_within_limit: float | None = None
    random: "_Score | None" = None
    baseline: "_Score | None" = None


class _Record(_Strict):
    environment: str
    options: dict[str, Any]
    place: _Endpoint
    settings: ResolvedSettings
    policy_kind: Literal["linear", "logistic", "given", "q-network", "actor-critic", "own"]
    option_files: dict[str, str]
    setting_files: dict[str, str]
    created: str
    status: Literal["queued", "running", "finished", "interrupted", "failed"]
    error: str
    steps: Count
    episodes: Count
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    scoring_episodes: Count | None
    score: _Score

    @field_validator("settings", mode="before")
    @classmethod
    def _known_settings(cls, values: Any) -> Any:
        return ResolvedSettings.parse(values, "setting") if isinstance(values, dict) else values


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    """Bring a record of an earlier format up to this one, in place."""
    if record["format"] == 1 and isinstance(settings := record.get("settings"), dict):
        settings["widest_bound"] = 1e6
        bayesian = settings.get("algorithm") in ("ucb", "thompson")
        kind = "logistic" if bayesian else "given" if settings.get("policy") else "linear"
        record["policy_kind"] = kind
    return record


def check_record(record: dict[str, Any]) -> None:
    """Raise a ValueError that names the first field that is missing or wrong."""
    try:
        settings = _Record.model_validate(record).settings
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        cause = "should be an object" if problem["type"] == "model_type" else cause
        raise ValueError(f"field {'.'.join(map(str, problem['loc']))}: {cause}") from None
    if record["policy_kind"] in LINEAR and not settings.features:
        raise ValueError("field settings.features: it is missing")
    for name in file_settings(settings).keys() - record["setting_files"].keys():
        raise ValueError(f"field setting_files: it lacks {name}")
    try:
        list(score_lines(record["score"]))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"field score: {error!r}") from None
