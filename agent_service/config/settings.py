"""Every setting of a training run. Each is a flag of `stepwire train` and a keyword of `train`."""

import math
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter
from pydantic import Field, field_validator

from agent_service.core.problem import Objective, Problem
from stepwire.core.description import DEFAULT_DISCOUNT, Description
from stepwire.core.files import File
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError

FeatureKind = Literal["table", "bins", "linear", "tiles"]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]

COMMON = Group("Common", sort_key=0)
"""The few flags that a beginner needs, which head the help."""
_FIRST = Parameter(group=COMMON)

OPTIONAL = frozenset({
    "alpha", "final_alpha", "exploration", "epsilon", "final_epsilon", "temperature",
    "final_temperature", "policy_temperature", "decay", "initial", "features", "bins", "tilings",
    "lambda_", "planning", "confidence", "policy", "trace", "frames",
})  # fmt: skip
"""The settings that a learner takes only if its `optional_settings` name them."""


class Goal(Fields):
    """What a policy should make as large as it can."""

    objective: Objective | None = None
    """Default: discounted, or total where the discount is 1."""
    gamma: Annotated[Share | None, _FIRST] = None
    """The discount. Default: the environment's, or 0.99; a network's follows the time limit."""
    horizon: Count | None = None
    """Steps in a finite-horizon episode. Default: the environment's time limit."""

    def problem(self, description: Description) -> Problem:
        """Fill in what the goal leaves open, and refuse one that contradicts itself."""
        objective, discount, horizon = self.objective, self.gamma, self.horizon
        if objective is None and horizon:
            objective = "finite-horizon"
        if objective in (None, "discounted") and discount is None:
            declared = description.discount
            unusable = declared is None or (objective and declared == 1)
            discount = DEFAULT_DISCOUNT if unusable else declared
        objective = objective or ("total" if discount == 1 else "discounted")
        if objective == "discounted" and discount == 1:
            raise InvalidInputError("the discounted objective needs a gamma below 1")
        if objective in ("total", "average") and discount not in (None, 1):
            raise InvalidInputError(f"the {objective} objective has no discount: leave out gamma")
        if objective == "finite-horizon":
            if not (horizon := horizon or description.time_limit):
                raise InvalidInputError("this environment has no time limit: give a horizon")
        elif horizon:
            raise InvalidInputError(f"the {objective} objective has no horizon")
        grid = self.model_dump(include={"action_levels", "widest_bound", "frames"})
        discount = 1.0 if discount is None else discount
        return Problem(description, objective, discount, horizon, **grid)


class Settings(Goal):
    """A setting left as None is derived from the environment's description; see `defaults`."""

    algorithm: Annotated[str | None, _FIRST] = None
    """q-learning, sarsa, expected-sarsa, double-q, q-lambda, sarsa-lambda, dyna-q, \
prioritized-sweeping, replay, dqn, sac, td, ucb, thompson, or your own as module:name. \
Default: by the problem."""
    steps: Annotated[Count | None, _FIRST] = None
    """Steps to learn from, over all copies."""
    copies: Count | None = None
    """Copies of the environment, over all sessions."""
    sessions: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Sessions to spread the copies over. With two, both processes compute at once."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The same seed and settings give the same weights."""
    hyper: Annotated[dict[str, Any], Parameter(show_default=False)] = Field(default_factory=dict)
    """The hyperparameters of dqn, sac or your own algorithm, each as --hyper.NAME VALUE."""

    alpha: Annotated[Annotated[float, Field(gt=0, le=1)] | None, _FIRST] = None
    """The step size. Default: each weight's own, which decays as its errors turn to noise."""
    final_alpha: Share | None = None
    """The step size at the end. Default: alpha throughout."""
    exploration: Literal["epsilon-greedy", "softmax"] | None = None
    """Default: epsilon-greedy, or softmax if a temperature is given."""
    epsilon: Annotated[Share | None, _FIRST] = None
    """The chance of a random action. Default: one that decays."""
    final_epsilon: Share | None = None
    """Epsilon at the end. Default: a given epsilon throughout."""
    temperature: Positive | None = None
    """The softmax temperature, in units of reward. Default: one that falls from the size of
    the largest reward to a 200th of the median one."""
    final_temperature: Positive | None = None
    """The temperature at the end. Default: a given temperature throughout."""
    policy_temperature: Annotated[float, Field(ge=0)] | None = None
    """The learned policy acts by softmax at this temperature. Default: 0, which is greedy, unless
    a simulation shows that a little chance frees a table of sensor readings from dead ends."""
    decay: Literal["linear", "exponential"] = "linear"
    """How alpha, epsilon and the temperature go from their first values to their final ones."""
    initial: str = "0"
    """The first action values: a number, random, or a CSV file like the q.csv of `export`."""
    random_starts: bool = False
    """Train from random states, where the environment can. Scores still use the true start."""

    features: FeatureKind | None = None
    """Default: a table if states can be counted, linear for one-step problems, else tiles."""
    bins: Annotated[str, Field(pattern=r"^[1-9]\d*(, ?[1-9]\d*)*$")] = "10"
    """Bins for each continuous number: one count for all, or a list such as 100,100,360."""
    tilings: Annotated[int, Field(ge=1, le=1024)] = 32
    """Overlapping tilings, in tile coding."""
    frames: Annotated[int, Field(ge=1, le=16)] | None = None
    """How many of an image's latest frames a network sees. Default: 3 of a screen that is not a
    stack already, else 1."""
    action_levels: Annotated[int, Field(ge=2)] | None = None
    """Evenly spaced values to try for each continuous action. Default: 3 to 9."""
    widest_bound: Positive = 1e18
    """Bounds this far apart are taken for none, in bins and in continuous actions."""

    lambda_: Share | None = None
    """The decay of eligibility traces, and of replay's returns. Default: 0.8, or up to 1 for a
    table of sensor readings."""
    planning: Annotated[int, Field(ge=1, le=100_000)] = 32
    """Planned or replayed updates for each real step. Replay makes fewer past a million steps."""
    confidence: Positive = 1.0
    """Scales the uncertainty that ucb and thompson explore by."""
    policy: str | None = None
    """For td: a CSV file of each state's action, or of its probability for each action."""
    record: Annotated[bool, Parameter(negative="--no-record")] = True
    """Keep a real device's steps in the run, for `--recorded` to learn from."""
    trace: Annotated[bool, _FIRST] = False
    """Print every term of each update."""

    @field_validator("hyper")
    @classmethod
    def _as_identifiers(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name.replace("-", "_"): value for name, value in values.items()}


class ResolvedSettings(Settings):
    """Settings with nothing left open. A run stores these, so later defaults cannot change it."""

    objective: Objective
    gamma: Share
    algorithm: str
    steps: Count
    copies: Count
    sessions: Count
    lambda_: Share


def read_files(settings: Settings) -> dict[str, File]:
    """The files that settings name. The client reads them, so that no service opens a path."""
    return {name: File.read(path) for name, path in file_settings(settings).items()}


def file_settings(settings: Settings) -> dict[str, str]:
    plain = settings.initial.lower() == "random" or initial_number(settings.initial) is not None
    paths = {"policy": settings.policy, "initial": "" if plain else settings.initial}
    return {name: path for name, path in paths.items() if path}


def initial_number(initial: str) -> float | None:
    try:
        value = 0.0 if initial.lower() == "zero" else float(initial)
    except ValueError:
        return None
    if not math.isfinite(value):
        raise InvalidInputError(f"initial must be finite, not {initial}")
    return value


def check_scoring(episodes: int | None, seed: int | None = None, *, fewest: int = 0) -> None:
    if episodes is not None and episodes < fewest:
        raise InvalidInputError(f"episodes must be at least {fewest}")
    if seed is not None and seed < 0:
        raise InvalidInputError("a seed cannot be negative")
