"""The policies of networks. They act in NumPy, so using one does not import JAX."""

from abc import abstractmethod
from typing import Any

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.learner import copy_into
from agent_service.core.policy import Arrays, Choice, Policy
from agent_service.core.problem import Problem
from agent_service.neural.actions import ContinuousActions, DiscreteActions
from agent_service.neural.networks import (
    Inputs,
    Parameters,
    Tensor,
    features,
    init_convolutions,
    init_mlp,
    mlp,
)
from agent_service.neural.normalisation import Encoder, RewardScale
from stepwire.core.arrays import Array, Batch, Flags

CRITICS = "critic0", "critic1"
_LOG_DEVIATIONS = -5.0, 1.0


class Model:
    """The shapes of a network's inputs and outputs, and their scales."""

    actions: DiscreteActions | ContinuousActions

    def __init__(self, problem: Problem) -> None:
        self.encoder, self.rewards = Encoder(problem), RewardScale(problem.effective_horizon)

    def init(self, width: int, random: np.random.Generator) -> Parameters:
        parameters, size = init_convolutions(self.encoder.image_shapes, random)
        return parameters | self._init_heads(self.encoder.features + size, width, random)

    def inputs(self, observations: Batch) -> Inputs:
        return self.encoder.inputs(*self.encoder.split(observations))

    def statistics(self) -> dict[str, Array]:
        return self.encoder.arrays() | {"moments.rewards": self.rewards.moments.sums}

    def load_statistics(self, arrays: Arrays) -> None:
        copy_into(self.statistics(), arrays)
        self.encoder.refresh()

    @abstractmethod
    def _init_heads(self, inputs: int, width: int, random: np.random.Generator) -> Parameters: ...


class QModel(Model):
    actions: DiscreteActions

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.actions = DiscreteActions(problem)

    def _init_heads(self, inputs: int, width: int, random: np.random.Generator) -> Parameters:
        hidden = [width] if self.encoder.image_shapes else [width, width]
        return init_mlp("q", [inputs, *hidden, 1 + self.actions.exists.size], random)


def q_values(parameters: Parameters, inputs: Inputs, branches: int) -> Tensor:
    """Q = V + A - mean A (Wang and others, 2016), as [row, branch, choice]. Branches share V."""
    outputs = mlp(parameters, "q", features(parameters, inputs))
    advantages = outputs[:, 1:].reshape(len(outputs), branches, -1)
    return outputs[:, :1, None] / branches + advantages - advantages.mean(axis=2, keepdims=True)


class ActorCriticModel(Model):
    actions: ContinuousActions

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.actions = ContinuousActions(problem)

    def _init_heads(self, inputs: int, width: int, random: np.random.Generator) -> Parameters:
        size = self.actions.size
        parameters = init_mlp("actor", [inputs, width, width, 2 * size], random)
        for critic in CRITICS:
            parameters |= init_mlp(critic, [inputs + size, width, width, 1], random)
        return parameters | {"log_temperature": np.full((), np.log(0.01), np.float32)}


def gaussian(parameters: Parameters, x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the log deviation of each action element, before tanh bounds it."""
    xp, outputs = x.__array_namespace__(), mlp(parameters, "actor", x)
    (low, high), size = _LOG_DEVIATIONS, outputs.shape[1] // 2
    return outputs[:, :size], low + (high - low) * (xp.tanh(outputs[:, size:] + 0.5) + 1) / 2


class NetworkPolicy(Policy):
    model_class: type[Any]
    network: str
    """The one that chooses the actions."""

    def load(self, arrays: Arrays) -> Arrays:
        self.model = model = self.model_class(self.problem)
        self.width = len(arrays[f"{self.network}.0.biases"])
        self.parameters = model.init(self.width, np.random.default_rng(0))
        copy_into(self.parameters, arrays)
        model.load_statistics(arrays)
        return self.parameters | model.statistics()


class GreedyPolicy(NetworkPolicy):
    """Takes the allowed action of highest value."""

    model_class, network = QModel, "q"
    model: QModel

    def load(self, arrays: Arrays) -> Arrays:
        self._narrowing = 1 - float(self.settings.hyper["action_gap"])
        return super().load(arrays)

    def act(self, observations: Batch, masks: Flags | None, random: np.random.Generator) -> Choice:
        return Choice(self.model.actions.decode(self._q(observations, masks).argmax(axis=2)))

    def action_values(self, observations: Batch, masks: Flags | None) -> ActionValues | None:
        """In units of reward, and with the action gaps that training widened put back."""
        if not self.model.actions.is_joint:
            return None
        q = self._q(observations, masks)[:, 0].astype(float)
        best = q.max(axis=1, keepdims=True)
        return ActionValues(self.model.rewards.unit * (best + self._narrowing * (q - best)))

    def _q(self, observations: Batch, masks: Flags | None) -> Array:
        allowed = self.model.actions.allowed(masks, len(observations[0]))
        q = q_values(self.parameters, self.model.inputs(observations), allowed.shape[1])
        return np.where(allowed, q, -np.inf)


class MeanPolicy(NetworkPolicy):
    """Takes the mean of the actor's Gaussian."""

    model_class, network = ActorCriticModel, "actor"
    model: ActorCriticModel

    def act(self, observations: Batch, masks: Flags | None, random: np.random.Generator) -> Choice:
        x = features(self.parameters, self.model.inputs(observations))
        return Choice(self.model.actions.decode(np.tanh(gaussian(self.parameters, x)[0])))
