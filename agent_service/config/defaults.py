"""Fills in the settings that a user left open.

They follow from the spaces, from what the environment declares, and from the budget: never from
an environment's name, and never from a timing.
"""

import math
from typing import Any

from agent_service.config.registry import find_algorithm
from agent_service.config.settings import OPTIONAL, ResolvedSettings, Settings
from agent_service.core.inputs import Inputs
from agent_service.core.learner import Learner
from agent_service.core.memory import check_bytes
from agent_service.core.problem import Problem
from agent_service.core.schedules import budget_scale
from stepwire.core.description import Description
from stepwire.errors import InvalidInputError

ROUND_TRIP_SECONDS = 5e-4
_CHEAP_SECONDS = 1e-6  # a step this quick is compiled, and steps are plentiful
_LARGEST_TABLE = 1 << 24  # weights
_WIDEST_TILED = 256  # numbers in an observation; beyond this, tilings would miss most of them
_FEW_STEPS = 4_000_000
_MOST_REPLAYED = 32_000_000  # updates; a longer run replays each step less often
_ROUNDS = 1000  # the fewest batched updates; each propagates values by about one step
_ADVICE = {
    "trace": "it has no single update to trace, so use q-learning",
    "policy": "only td follows a given policy",
}


def step_seconds(description: Description) -> float:
    return description.step_seconds or 1e-4


def complete(
    settings: Settings, problem: Problem, services: int = 1, warm: bool = False
) -> ResolvedSettings:
    """The same settings, with nothing left open.

    `services` is how many share the sessions. A `warm` run starts from another's policy.
    """
    named = find_algorithm(settings.algorithm) if settings.algorithm else None
    features = settings.features or _features(settings, problem, named)
    rows = _table_rows(problem) if features == "table" else None
    name = settings.algorithm or _algorithm(settings, problem, features, rows)
    learner = find_algorithm(name)
    _check(name, learner, features, settings, problem)
    efficient = learner.sample_efficient
    steps = settings.steps or _steps(settings, problem, efficient, features, rows)
    copies, sessions = _batch(settings, problem, efficient, steps, rows, services)
    hyper = learner.Hyperparameters.parse(settings.hyper, "hyperparameter")
    derived: dict[str, Any] = {
        "objective": problem.objective,
        "gamma": problem.discount,
        "horizon": problem.horizon,
        "features": features,
        "algorithm": name,
        "steps": steps,
        "copies": copies,
        "sessions": sessions,
        "hyper": hyper.model_dump(mode="json"),
        "planning": _planning(settings, learner, steps),
        "lambda_": _lambda(settings, problem, features, efficient),
    }
    if "exploration" in learner.optional_settings:
        derived |= _exploration(settings, features, efficient, steps, warm, problem)
    return ResolvedSettings.parse(settings.model_dump() | derived, "setting")


def is_cheap(description: Description) -> bool:
    return step_seconds(description) <= _CHEAP_SECONDS and not description.device


def may_alias(problem: Problem, features: str | None) -> bool:
    """Whether two states may share a row of the table, as when rows are sensor readings."""
    return features == "table" and Inputs(problem.description.observations).size > 1


def _lambda(settings: Settings, problem: Problem, features: str | None, efficient: bool) -> float:
    if settings.lambda_ is not None:
        return settings.lambda_
    if may_alias(problem, features) and not efficient:
        return 0.9 / max(problem.discount, 0.9)
    return 0.8


def _table_rows(problem: Problem, bins: str = "") -> int | None:
    """None if there are continuous numbers, and no `bins` to cut them into."""
    inputs = Inputs(problem.observations)
    continuous = int((~inputs.countable).sum())
    if (continuous and not bins) or inputs.size > 64:
        return None
    cuts = [int(count) for count in bins.split(",")] if continuous else []
    counts = (inputs.high - inputs.low + 1)[inputs.countable]
    return math.prod([*map(int, counts), *(cuts if cuts[1:] else cuts * continuous)])


def _features(settings: Settings, problem: Problem, learner: type[Learner] | None) -> str | None:
    if learner and not learner.feature_kinds:
        return None
    if "bins" in settings.model_fields_set:
        return "bins"
    rows = _table_rows(problem)
    size = Inputs(problem.observations).size
    if rows and (rows * problem.action_grid.count <= _LARGEST_TABLE or size == 1):
        preferred = "table"
    else:
        preferred = "linear" if _is_one_step(problem) or size > _WIDEST_TILED else "tiles"
    kinds = learner.feature_kinds if learner else (preferred,)
    return preferred if preferred in kinds else "bins" if "bins" in kinds else kinds[0]


def _algorithm(settings: Settings, problem: Problem, features: str | None, rows: int | None) -> str:
    """Always a form of Q-learning. Where steps are scarce, it makes the most of each."""
    if settings.policy:
        return "td"
    textbook = settings.trace or settings.alpha or settings.epsilon is not None
    if textbook or problem.objective == "average" or problem.description.drift_steps:
        return "q-learning"
    if _is_plentiful(settings, problem, features):
        # Where states are aliased, traces help, since they rely less on bootstrapped values.
        return "q-lambda" if may_alias(problem, features) else "q-learning"
    return "prioritized-sweeping" if rows else "replay"


def _is_plentiful(settings: Settings, problem: Problem, features: str | None) -> bool:
    """Whether the budget of steps is large enough to need no planning or replay."""
    if features == "tiles" or (features == "linear" and not _is_one_step(problem)):
        return False
    if not settings.steps:
        return is_cheap(problem.description)
    rows = _table_rows(problem, settings.bins) if features != "linear" else None
    return settings.steps >= max(_FEW_STEPS, _one_digit(_steps_to_converge(problem, rows)))


def _is_one_step(problem: Problem) -> bool:
    return problem.description.time_limit == 1 or not problem.discount


def _steps_to_converge(problem: Problem, rows: int | None) -> float:
    """A rough estimate for plain Q-learning: values propagate across about sqrt(rows) states."""
    crossing = 60 * rows * problem.action_grid.count * math.sqrt(rows) if rows else 0
    return max(0.5 / step_seconds(problem.description), crossing)


def _planning(settings: Settings, learner: type[Learner], steps: int) -> int:
    if "planning" in settings.model_fields_set or not learner.replays:
        return settings.planning
    return min(max(math.ceil(_MOST_REPLAYED / steps), 4), settings.planning)


def _check(
    name: str, learner: type[Learner], features: str | None, settings: Settings, problem: Problem
) -> None:
    """Refuse whatever the learner does not declare that it can do."""
    for key in sorted(OPTIONAL - learner.optional_settings):
        if getattr(settings, key) != Settings.model_fields[key].default:
            advice = _ADVICE.get(key, "leave it out")
            raise InvalidInputError(f"{name} does not take the setting {key}; {advice}")
    if features and features not in (kinds := learner.feature_kinds):
        raise InvalidInputError(
            f"{name} does not work with the features {features}; use {' or '.join(kinds)}"
        )
    if problem.objective not in learner.objectives:
        raise InvalidInputError(
            f"{name} cannot learn the {problem.objective} objective; use q-learning"
        )
    for layout, spaces in (
        (problem.description.observations, learner.observation_spaces),
        (problem.description.actions, learner.action_spaces),
    ):
        for leaf in layout.leaves:
            if not isinstance(leaf.space, spaces):
                known = " or ".join(kind.__name__ for kind in spaces)
                raise InvalidInputError(
                    f"{name} needs {known}, and the {leaf.name} is {leaf.space}"
                )
    if settings.final_alpha is not None and not settings.alpha:
        raise InvalidInputError("final_alpha needs an alpha to start from")
    check_bytes(
        problem.description.reward_window * (2 * problem.observations.row_bytes + 32),
        "waiting for late rewards",
        "use a shorter window",
    )


def _steps(
    settings: Settings, problem: Problem, efficient: bool, features: str | None, rows: int | None
) -> int:
    if settings.trace:
        return 100
    each = step_seconds(problem.description)
    copies = settings.copies or problem.description.widest_batch
    if each > _CHEAP_SECONDS or efficient:
        affordable = 20 / (each + ROUND_TRIP_SECONDS / min(copies, 64))
        fewest = min(5000, 600 / each) if problem.description.device else 5000
        return _one_digit(min(max(affordable, fewest, 100), 1e6 if rows or not efficient else 2e5))
    wanted = _steps_to_converge(problem, rows) if features != "tiles" else 1e7
    return _one_digit(min(wanted, 20 * copies / ROUND_TRIP_SECONDS * 5))


def _batch(
    settings: Settings,
    problem: Problem,
    efficient: bool,
    steps: int,
    rows: int | None,
    services: int,
) -> tuple[int, int]:
    """(copies, sessions): enough copies to hide latency, yet enough updates to learn from."""
    description = problem.description
    widest = description.widest_batch
    most_sessions = services if description.exclusive else 1024
    if description.fixed_copies and not settings.copies:
        sessions = settings.sessions or services
        return widest * sessions, sessions
    if not (copies := 1 if settings.trace and not settings.copies else settings.copies):
        limit = description.time_limit
        rounds = max(_ROUNDS, 60 * math.sqrt(rows or 0), 5 * min(limit, 1000))
        if efficient and not rows and limit != 1:
            rounds = 25_000  # a policy should change often while few steps come in
        elif limit == 1:
            rounds = 500
        worthwhile = 10 * ROUND_TRIP_SECONDS / step_seconds(description) * services
        wanted = steps / rounds
        if settings.random_starts and rows and not efficient:  # spread out, they seldom repeat work
            wanted = max(wanted, min(rows * problem.action_grid.count, steps / _ROUNDS))
        copies = _one_digit(max(1, min(worthwhile, wanted)))
        copies = max(min(copies, widest * min(2 * services, most_sessions)), services)
        copies = max(copies, settings.sessions or 1)
    fewest = math.ceil(copies / widest)
    overlapped = min(2 * services if copies >= 32 else services, copies, most_sessions)
    sessions = settings.sessions or (
        fewest if description.fixed_copies else max(fewest, overlapped)
    )
    if sessions > copies:
        raise InvalidInputError(f"{copies} copies cannot fill {sessions} sessions")
    if fewest > min(most_sessions, 16 * services):
        limit = widest * min(most_sessions, 16 * services)
        raise InvalidInputError(f"this environment takes at most {limit:,} copies, not {copies:,}")
    return copies, sessions


def _exploration(
    settings: Settings,
    features: str | None,
    efficient: bool,
    steps: int,
    warm: bool,
    problem: Problem,
) -> dict[str, Any]:
    has_temperature = settings.temperature or settings.final_temperature
    kind = settings.exploration or ("softmax" if has_temperature else "epsilon-greedy")
    usual: tuple[float | None, float | None]
    if kind == "softmax":
        name, other, usual = "temperature", "epsilon", (None, None)  # they follow from the rewards
        usual = (1.0, None) if settings.final_temperature else usual
    else:
        name, other = "epsilon", "temperature"
        replays = efficient and features in ("tiles", "linear")
        usual = (round(0.2 * budget_scale(steps), 3), 0.0) if replays else (0.5, 0.02)
        usual = (0.05, 0.0) if warm else usual
        usual = (0.3, 0.2) if problem.description.drift_steps else usual
    if getattr(settings, other) is not None or getattr(settings, f"final_{other}") is not None:
        raise InvalidInputError(f"{kind} exploration has no {other}")
    first, last = getattr(settings, name), getattr(settings, f"final_{name}")
    if last is None:
        last = usual[1] if first is None else first
    return {"exploration": kind, name: usual[0] if first is None else first, f"final_{name}": last}


def _one_digit(steps: float) -> int:
    return int(float(f"{steps:.1g}"))
