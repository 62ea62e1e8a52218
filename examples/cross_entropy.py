"""A learner with its own settings, parameters and policy: the cross-entropy method.

stepwire train gym:CartPole-v1 --algorithm cross_entropy:CrossEntropy --hyper.hidden 8
"""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from agent_service.algorithms import Choice, Learner, Policy


def best_actions(parameters, observations, masks, actions):
    """A network with one tanh layer. `parameters` is [copy, hidden unit, inputs then outputs]."""
    inputs = np.hstack([leaf.reshape(len(leaf), -1) for leaf in observations])
    sums = (parameters[..., 1:-actions] * inputs[:, None]).sum(axis=2) + parameters[..., 0]
    scores = (np.tanh(sums)[..., None] * parameters[..., -actions:]).sum(axis=1)
    return [np.where(True if masks is None else masks, scores, -np.inf).argmax(axis=1)]


class Network(Policy):
    def act(self, observations, masks, random):
        actions = self.problem.action_grid.count
        return Choice(best_actions(self.arrays["mean"][None], observations, masks, actions))


class CrossEntropy(Learner):
    """Each episode tries a network drawn from a Gaussian, which is then fitted to the best."""

    class Hyperparameters(Learner.Hyperparameters):
        hidden: int = Field(4, ge=1)
        population: int = Field(100, ge=10)

    policy_class = Network
    observation_spaces, action_spaces = (Box,), (Discrete,)

    def __post_init__(self):
        self.random = np.random.default_rng(self.settings.seed)
        self.actions = self.problem.action_grid.count
        inputs = sum(leaf.size for leaf in self.problem.observations.leaves)
        self.mean = np.zeros((self.hyper.hidden, 1 + inputs + self.actions))
        self.std = np.ones_like(self.mean)
        self.trying, self.tried = {}, []

    def draw(self, count):
        return self.random.normal(self.mean, self.std, (count, *self.mean.shape))

    def explore(self, states):
        if states.session not in self.trying:
            self.trying[states.session] = self.draw(len(states)), np.zeros(len(states))
        networks, _ = self.trying[states.session]
        return best_actions(networks, states.observations, states.masks, self.actions)

    def observe(self, step):
        networks, returns = self.trying[step.states.session]
        returns += step.rewards
        finished = np.setdiff1d(step.ended, step.interrupted)
        self.tried += zip(returns[finished], networks[finished], strict=True)
        networks[step.ended], returns[step.ended] = self.draw(len(step.ended)), 0

    def update(self):
        if len(self.tried) >= self.hyper.population:
            self.tried.sort(key=lambda trial: -trial[0])
            elite = [network for _, network in self.tried[: len(self.tried) // 5]]
            self.mean[:], self.std[:] = np.mean(elite, axis=0), np.std(elite, axis=0) + 0.05
            self.tried = []

    def end_session(self, session):
        self.trying.pop(session, None)

    def policy(self):
        return Network(self.problem, self.settings, {"mean": self.mean})

    def state(self):
        return {"mean": self.mean, "std": self.std}
