"""The algorithms, by name."""

import inspect
from collections.abc import Iterable
from pkgutil import resolve_name

from agent_service.core.learner import Learner
from stepwire.core import plugins
from stepwire.errors import InvalidInputError, unknown

ALGORITHMS = {
    "q-learning": "q_learning:QLearning",
    "sarsa": "sarsa:Sarsa",
    "expected-sarsa": "expected_sarsa:ExpectedSarsa",
    "double-q": "double_q:DoubleQ",
    "q-lambda": "q_lambda:QLambda",
    "sarsa-lambda": "sarsa_lambda:SarsaLambda",
    "dyna-q": "dyna_q:DynaQ",
    "prioritized-sweeping": "prioritized_sweeping:PrioritizedSweeping",
    "replay": "replay:Replay",
    "dqn": "dqn:DQN",
    "sac": "sac:SAC",
    "td": "td_prediction:TemporalDifference",
    "ucb": "ucb:UpperConfidenceBound",
    "thompson": "thompson:ThompsonSampling",
}
PREDICTION = "td"
"""The one that follows a given policy."""


def find_algorithm(name: str) -> type[Learner]:
    """A built-in algorithm by name, or a user's as `module:name`, which imports that module."""
    if name in ALGORITHMS:
        return resolve_name(f"agent_service.algorithms.{ALGORITHMS[name]}")
    if not module_of(name):
        raise InvalidInputError(unknown("algorithm", name, ALGORITHMS))
    found = plugins.load(name)
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise InvalidInputError(f"{name} is not a subclass of agent_service.algorithms.Learner")
    for missing in sorted(found.__abstractmethods__ | {"policy_class"} - set(dir(found))):
        raise InvalidInputError(f"{name} needs its own {missing}")
    if len(inspect.signature(found.update).parameters) > 1:
        raise InvalidInputError(f"{name}: update takes no step; an Algorithm's learn(step) does")
    return found


def register(entries: Iterable[str]) -> dict[str, str]:
    """An agent's own algorithms as `module:name`, by name. An entry is [NAME=]module:name."""
    found = {}
    for entry in entries:
        name, _, target = entry.rpartition("=")
        if name in ALGORITHMS or name in found or not module_of(target):
            raise InvalidInputError(f"{entry!r} is not NAME=module:name, with a NAME that is free")
        find_algorithm(target)
        found[name or target] = target
    return found


def module_of(algorithm: str) -> str:
    """The module that a user's algorithm is in, or "" for a built-in one."""
    return algorithm.partition(":")[0] if ":" in algorithm else ""
