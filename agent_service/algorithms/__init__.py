"""An algorithm is its update target. Each has a file of its own, and a user can add one."""

from pkgutil import resolve_name

from agent_service.core.step import Step
from agent_service.linear.algorithm import Algorithm
from stepwire.core import plugins
from stepwire.errors import InvalidInputError, unknown

__all__ = ["ALGORITHMS", "Algorithm", "Step", "find_algorithm"]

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
    "td": "td:TemporalDifference",
    "ucb": "ucb:UpperConfidenceBound",
    "thompson": "thompson:ThompsonSampling",
}


def find_algorithm(name: str) -> type[Algorithm]:
    """A built-in algorithm by name, or a user's as `module:name`."""
    if name in ALGORITHMS:
        return resolve_name(f"{__name__}.{ALGORITHMS[name]}")
    if ":" not in name:
        raise InvalidInputError(unknown("algorithm", name, ALGORITHMS))
    found = plugins.load(name)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InvalidInputError(f"{name} is not a subclass of agent_service.algorithms.Algorithm")
    return found
