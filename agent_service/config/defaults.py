"""Fills in the settings that a user left open.

They follow from the spaces, from what the environment declares, and from the budget: never from
an environment's name. Only the budget itself may follow from a timing.
"""

import math
from dataclasses import replace
from typing import Any

from agent_service.config.registry import PREDICTION, find_algorithm
from agent_service.config.settings import OPTIONAL, ResolvedSettings, Settings
from agent_service.core.action_grid import MAX_CHOICES, USUAL_CHOICES
from agent_service.core.images import is_single_frame
from agent_service.core.inputs import Inputs
from agent_service.core.labels import count_values
from agent_service.core.memory import check_bytes
from agent_service.core.problem import Problem
from agent_service.core.schedules import budget_scale
from stepwire.core.description import Description
from stepwire.errors import InvalidInputError

ROUND_TRIP_SECONDS = 5e-4
_CHEAP_SECONDS = 1e-6  # a step this quick is compiled, and steps are plentiful
_LARGEST_TABLE = 1 << 24  # weights
_WIDEST_TILED = 256  # numbers in an observation; beyond this, tilings would miss most of them
_NARROW = 4  # numbers in an observation; every tiling then covers them all
_NETWORK_STEPS, _NETWORK_SECONDS, _NETWORK_COPIES = 100_000, 120, 16
_NETWORK_BYTES = 3 * 10**9  # of observations, in a run
_LONGEST_SECONDS = 300
_FEW_STEPS = 4_000_000
_MOST_REPLAYED = 32_000_000  # updates; a longer run replays each step less often
_UPDATES = 1000  # the fewest batched updates; each propagates values by about one step
_ADVICE = {
    "trace": "it has no single update to trace, so use q-learning",
    "policy": "only td follows a given policy",
}


def step_seconds(description: Description) -> float:
    return description.step_seconds or 1e-4


def is_cheap(description: Description) -> bool:
    return step_seconds(description) <= _CHEAP_SECONDS and not description.device


def affordable_steps(seconds_each: float) -> int:
    """The most that a default budget may be, where steps have been timed."""
    return _one_digit(max(_LONGEST_SECONDS / seconds_each, 100))


def may_alias(problem: Problem, features: str | None) -> bool:
    """Whether two states may share a row of the table, as when rows are sensor readings."""
    return features == "table" and Inputs(problem.description.observations).size > 1


def complete(
    settings: Settings, problem: Problem, services: int = 1, warm: bool = False
) -> ResolvedSettings:
    """`services` is how many share the sessions. A `warm` run starts from another's policy."""
    it = _Defaults(settings, problem)
    problem, usual = it.problem, it.learner.usual_hyperparameters(it.problem, it.steps)
    hyper = it.learner.Hyperparameters.parse(usual | settings.hyper, "hyperparameter")
    chosen = settings.model_dump() | it.exploration(warm)
    chosen.update(objective=problem.objective, gamma=problem.discount, horizon=problem.horizon)
    chosen.update(features=it.features, algorithm=it.algorithm, hyper=hyper.model_dump(mode="json"))
    chosen.update(
        steps=it.steps, planning=it.planning(), lambda_=it.lambda_(), frames=problem.frames
    )
    chosen["copies"], chosen["sessions"] = it.copies_and_sessions(services)
    return ResolvedSettings.parse(chosen, "setting")


class _Defaults:
    """Each choice builds on those before it: the features, the algorithm, the steps, the rest."""

    def __init__(self, given: Settings, problem: Problem) -> None:
        self.given, self.problem, self.env = given, problem, problem.description
        self.one_step = self.env.time_limit == 1 or not problem.discount
        self.features = given.features or self._features()
        self.rows = _table_rows(problem) if self.features == "table" else None
        self.algorithm = given.algorithm or self._network() or self._algorithm()
        self.learner = find_algorithm(self.algorithm)
        self.is_network = "frames" in self.learner.optional_settings
        if self.is_network:
            self.features, self.rows = given.features, None
            self.problem = replace(problem, discount=self._discount(), frames=self._frames())
        _check(self.algorithm, self.features, given, problem)
        self.efficient = self.learner.sample_efficient
        self.steps = given.steps or self._steps()

    def _features(self) -> str | None:
        kinds = find_algorithm(self.given.algorithm or "q-learning").feature_kinds
        if not kinds or "bins" in self.given.model_fields_set:
            return "bins" if kinds else None
        rows, size = _table_rows(self.problem), Inputs(self.problem.observations).size
        if rows and (size == 1 or rows * self._choices() <= _LARGEST_TABLE):
            preferred = "table"
        else:
            preferred = "linear" if self.one_step or size > _WIDEST_TILED else "tiles"
        return preferred if preferred in kinds else "bins" if "bins" in kinds else kinds[0]

    def _choices(self) -> float:
        """How many actions a table would have."""
        counted = all(leaf.counted for leaf in self.env.actions.leaves)
        return (count_values(self.env.actions) or math.inf) if counted else USUAL_CHOICES

    def _network(self) -> str | None:
        """One is chosen where tables and tiles fall short, unless a setting asks for those."""
        given, observations = self.given, Inputs(self.problem.observations)
        linear_only = (OPTIONAL - {"frames"}) | {"action_levels"}
        if any(getattr(given, key) != Settings.model_fields[key].default for key in linear_only):
            return None
        if self.problem.objective == "average" or self.env.drift_steps or is_cheap(self.env):
            return None
        continuous = all(leaf.dtype.kind == "f" for leaf in self.env.actions.leaves)
        too_wide = self.features == "tiles" and observations.size > _NARROW
        too_wide |= self.features == "linear" and not self.one_step
        if continuous or too_wide or self.problem.has_images or self._choices() > MAX_CHOICES:
            return "sac" if continuous else "dqn"
        return None

    def _discount(self) -> float:
        """Where nobody gave one, a network looks a fifth of an episode ahead (Hansen and others,
        2024). Values that sum fewer rewards are learned sooner.
        """
        given, limit = self.given, self.env.time_limit
        if given.gamma is not None or self.env.discount is not None or not limit:
            return self.problem.discount
        if self.problem.objective != "discounted":
            return self.problem.discount
        furthest = 0.995 if self.env.mask_width else 0.99
        return round(min(max(1 - 5 / limit, 0.95), furthest), 4)

    def _frames(self) -> int:
        moving = any(map(is_single_frame, self.env.observations.leaves)) and not self.one_step
        return self.given.frames or (3 if moving else 1)

    def _algorithm(self) -> str:
        """Always a form of Q-learning. Where steps are scarce, it makes the most of each."""
        if self.given.policy:
            return PREDICTION
        textbook = self.given.trace or self.given.alpha or self.given.epsilon is not None
        if textbook or self.problem.objective == "average" or self.env.drift_steps:
            return "q-learning"
        if self._has_ample_steps():
            # Where states are aliased, traces help, since they rely less on bootstrapped values.
            return "q-lambda" if may_alias(self.problem, self.features) else "q-learning"
        return "prioritized-sweeping" if self.rows else "replay"

    def _has_ample_steps(self) -> bool:
        """Whether the budget is large enough to need no planning or replay."""
        if self.features == "tiles" or (self.features == "linear" and not self.one_step):
            return False
        if not self.given.steps:
            return is_cheap(self.env)
        rows = _table_rows(self.problem, self.given.bins) if self.features != "linear" else None
        return self.given.steps >= max(_FEW_STEPS, _one_digit(self._steps_to_converge(rows)))

    def _steps_to_converge(self, rows: int | None) -> float:
        """A rough estimate for plain Q-learning: values must cross about sqrt(rows) states."""
        crossing = 60 * rows * self.problem.action_grid.count * math.sqrt(rows) if rows else 0
        return max(0.5 / step_seconds(self.env), crossing)

    def _steps(self) -> int:
        if self.given.trace:
            return 100
        each, copies = step_seconds(self.env), self.given.copies or self.env.widest_batch
        if self.is_network and not self.env.device:
            usual = _NETWORK_STEPS * (2 if self.env.mask_width else 1)  # dqn's steps cost less
            usual = min(usual, _NETWORK_BYTES // self.problem.observations.row_bytes)
            return _one_digit(max(min(_NETWORK_SECONDS / each, usual), 5000))
        if each > _CHEAP_SECONDS or self.efficient:
            affordable = 20 / (each + ROUND_TRIP_SECONDS / min(copies, 64))
            fewest = min(5000, 600 / each) if self.env.device else 5000
            most = 1e6 if self.rows or not self.efficient else 2e5
            return _one_digit(min(max(affordable, fewest, 100), most))
        wanted = self._steps_to_converge(self.rows) if self.features != "tiles" else 1e7
        return _one_digit(min(wanted, 20 * copies / ROUND_TRIP_SECONDS * 5))

    def copies_and_sessions(self, services: int) -> tuple[int, int]:
        given, env, widest = self.given, self.env, self.env.widest_batch
        most_sessions = services if env.exclusive else 1024
        if env.fixed_copies and not given.copies:
            return widest * (given.sessions or services), given.sessions or services
        if not (copies := given.copies or int(given.trace)):
            copies = min(self._useful_copies(services), widest * min(2 * services, most_sessions))
            copies = max(copies, services, given.sessions or 1)
        fewest = math.ceil(copies / widest)
        overlapped = min(2 * services if copies >= 32 else services, copies, most_sessions)
        sessions = given.sessions or (fewest if env.fixed_copies else max(fewest, overlapped))
        if sessions > copies:
            raise InvalidInputError(f"{copies} copies cannot fill {sessions} sessions")
        if copies > (top := widest * min(most_sessions, 16 * services)):
            raise InvalidInputError(
                f"this environment takes at most {top:,} copies, not {copies:,}"
            )
        return copies, sessions

    def _useful_copies(self, services: int) -> int:
        """Enough to hide the round trip, yet few enough to leave many updates to learn from."""
        limit, rows = self.env.time_limit, self.rows or 0
        updates = max(_UPDATES, 60 * math.sqrt(rows), 5 * min(limit, 1000))
        if limit == 1:
            updates = 500
        elif self.efficient and not rows:
            updates = 25_000  # a policy should change often while few steps come in
        wanted = self.steps / updates
        if self.given.random_starts and rows and not self.efficient:  # they seldom repeat work
            wanted = max(wanted, min(rows * self.problem.action_grid.count, self.steps / _UPDATES))
        worthwhile = 10 * ROUND_TRIP_SECONDS / step_seconds(self.env) * services
        # A network gains from varied starts, so long as each copy still sees an episode through.
        varied = min(_NETWORK_COPIES, self.steps // (limit or 1000)) if self.is_network else 0
        return max(_one_digit(max(1, min(worthwhile, wanted))), varied)

    def planning(self) -> int:
        if "planning" in self.given.model_fields_set or not self.learner.replays:
            return self.given.planning
        return min(max(math.ceil(_MOST_REPLAYED / self.steps), 4), self.given.planning)

    def lambda_(self) -> float:
        aliased = may_alias(self.problem, self.features) and not self.efficient
        usual = 0.9 / max(self.problem.discount, 0.9) if aliased else 0.8
        return usual if self.given.lambda_ is None else self.given.lambda_

    def exploration(self, warm: bool) -> dict[str, Any]:
        if "exploration" not in self.learner.optional_settings:
            return {}
        given = self.given
        has_temperature = given.temperature or given.final_temperature
        kind = given.exploration or ("softmax" if has_temperature else "epsilon-greedy")
        usual: tuple[float | None, float | None]
        if kind == "softmax":  # with no temperature given, both follow from the rewards
            name, other = "temperature", "epsilon"
            usual = 1.0 if given.final_temperature else None, None
        else:
            name, other = "epsilon", "temperature"
            replays = self.efficient and self.features in ("tiles", "linear")
            usual = (round(0.2 * budget_scale(self.steps), 3), 0.0) if replays else (0.5, 0.02)
            usual = (0.3, 0.2) if self.env.drift_steps else (0.05, 0.0) if warm else usual
        if getattr(given, other) is not None or getattr(given, f"final_{other}") is not None:
            raise InvalidInputError(f"{kind} exploration has no {other}")
        first, last = getattr(given, name), getattr(given, f"final_{name}")
        if last is None:
            last = usual[1] if first is None else first
        first = usual[0] if first is None else first
        return {"exploration": kind, name: first, f"final_{name}": last}


def _table_rows(problem: Problem, bins: str = "") -> int | None:
    """None if there are continuous numbers, and no `bins` to cut them into."""
    inputs = Inputs(problem.observations)
    continuous = int((~inputs.countable).sum())
    if (continuous and not bins) or inputs.size > 64:
        return None
    cuts = [int(count) for count in bins.split(",")] if continuous else []
    counts = (inputs.high - inputs.low + 1)[inputs.countable]
    return math.prod([*map(int, counts), *(cuts if cuts[1:] else cuts * continuous)])


def _check(name: str, features: str | None, settings: Settings, problem: Problem) -> None:
    """Refuse whatever the learner does not declare that it can do."""
    learner, env = find_algorithm(name), problem.description
    for key in sorted(OPTIONAL - learner.optional_settings):
        if getattr(settings, key) != Settings.model_fields[key].default:
            advice = _ADVICE.get(key, "leave it out")
            raise InvalidInputError(f"{name} does not take the setting {key}; {advice}")
    if features and features not in (kinds := learner.feature_kinds):
        raise InvalidInputError(
            f"{name} does not work with the features {features}; use {' or '.join(kinds)}"
        )
    if (goal := problem.objective) not in learner.objectives:
        raise InvalidInputError(f"{name} cannot learn the {goal} objective; use q-learning")
    declared = learner.observation_spaces, learner.action_spaces
    for layout, spaces in zip((env.observations, env.actions), declared, strict=True):
        for leaf in layout.leaves:
            if not isinstance(leaf.space, spaces):
                known = " or ".join(kind.__name__ for kind in spaces)
                raise InvalidInputError(f"{name} needs {known}, and {leaf.name} is {leaf.space}")
    if settings.final_alpha is not None and not settings.alpha:
        raise InvalidInputError("final_alpha needs an alpha to start from")
    held = env.reward_window * (2 * problem.observations.row_bytes + 32)
    check_bytes(held, "waiting for late rewards", "use a shorter window")


def _one_digit(steps: float) -> int:
    return int(float(f"{steps:.1g}"))
