"""The action values that a learner starts from."""

import math

import numpy as np

from agent_service.config.settings import ResolvedSettings, initial_number
from agent_service.core import seeds
from agent_service.core.learner import Files
from agent_service.core.problem import Problem
from agent_service.core.state_tables import read_action_values
from agent_service.linear.features import Table
from agent_service.linear.linear_q import LinearQ
from stepwire.errors import InvalidInputError


def set_initial_values(
    values: LinearQ, settings: ResolvedSettings, problem: Problem, files: Files
) -> None:
    """Set the weights, which must be all zero, as --initial says."""
    weights, initial = values.weights, settings.initial
    # A state has this many features of equal strength, whose weights must add up to its value.
    parts = math.sqrt(settings.tilings) if settings.features == "tiles" else 1
    constant = weights[:1] if settings.features == "linear" else weights
    if initial.lower() == "random":
        random = np.random.default_rng(seeds.initial_values(settings.seed))
        constant[:] = random.random(constant.shape) / parts
    elif (value := initial_number(initial)) is not None:
        if value:  # writing zeros would only make a large table take up its memory
            constant[:] = value / parts
    elif isinstance(values.features, Table):
        weights[:] = read_action_values(files["initial"], problem.names(len(weights)))
    else:
        raise InvalidInputError(f"initial must be a number or random here, not {initial!r}")
