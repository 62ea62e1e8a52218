"""The learner behind every algorithm on neural networks: it stores steps, and replays them."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import jax
import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from agent_service.config.settings import Count, Positive, ResolvedSettings, Share
from agent_service.core import seeds
from agent_service.core.learner import DivergedError, Learner, copy_into
from agent_service.core.policy import Arrays, Policy
from agent_service.core.problem import RETURN_OBJECTIVES, Problem
from agent_service.core.ring import Ring
from agent_service.core.step import RECORDED, Step
from agent_service.neural.hindsight import Hindsight
from agent_service.neural.networks import Inputs, Parameters, Tensor
from agent_service.neural.optimiser import Loss, Optimiser, Rates, TrainState
from agent_service.neural.policy import Model, NetworkPolicy
from agent_service.neural.replay_buffer import ReplayBuffer, Sample
from stepwire.core.arrays import Array, Batch
from stepwire.errors import InvalidInputError

_FINAL_LEARNING_RATE = 0.1  # as a share of the first
_DIVERGED = 100  # times the most that any policy could earn
_ROUND_BYTES = 1 << 23  # of observations
_LONGEST_ROUND = 32  # updates
_IMAGE_STRIDE = 64  # images are large and much alike, so the statistics take only some

Explore = TypeVar("Explore", bound=Callable[..., Batch])


def on_one_core(explore: Explore) -> Explore:
    """NumPy's own threads would spin on the cores that the updates need."""
    return ThreadpoolController().wrap(limits=1, user_api="blas")(explore)


class Minibatch(NamedTuple):
    """Transitions, a row each. `returns` + `discounts` * V(`after`) is the target, in the unit of
    `RewardScale`.
    """

    before: Inputs
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    after: Inputs


class NeuralLearner(Learner):
    """Subclass this, and write `explore` and a `loss`."""

    class Hyperparameters(Learner.Hyperparameters):
        width: Annotated[int, Field(ge=4, le=4096)] = 128
        """Units in each hidden layer."""
        learning_rate: Positive = 2e-3
        """Adam's first step size. It falls to a tenth over the run. Default: under sac, up to twice
        this where steps are few."""
        weight_decay: Annotated[float, Field(ge=0, le=10)] = 0.1
        """How fast weights shrink, as a multiple of the step size."""
        batch_size: Annotated[int, Field(ge=2, le=8192)] = 128
        """Transitions in each update. Default: 64 on images."""
        replay_ratio: Annotated[float, Field(gt=0, le=100)] = 1.0
        """Updates for each step. Default: more where steps are fewer."""
        learning_starts: Count = 1000
        """Steps before the first update. Default: a share of the budget, up to 10,000."""
        n_step: Annotated[int, Field(ge=1, le=100)] | None = None
        """The most rewards that a target sums before it bootstraps. Default: 5 for dqn, and 3 on
        images. For sac, 1, and 3 once an episode has terminated."""
        target_rate: Share = 0.03
        """How far the target network moves towards the learned one at each update. Default: under
        sac, from 0.02 to 0.1, and more where steps are fewer."""
        buffer_size: Annotated[int, Field(ge=1000)] = 1_000_000
        """The most steps that the replay buffer keeps."""
        buffer_megabytes: Positive = 2000
        """The most memory that it takes."""

    settings: ResolvedSettings
    policy_class: ClassVar[type[NetworkPolicy]]
    loss: ClassVar[Loss]
    objectives = RETURN_OBJECTIVES
    off_policy = sample_efficient = is_noisy = True
    optional_settings = frozenset({"frames"})

    @classmethod
    def usual_hyperparameters(cls, problem: Problem, steps: int) -> dict[str, Any]:
        usual = {"learning_starts": min(max(steps // 20, 1), 5000)}
        return usual | ({"n_step": 1} if Hindsight.of(problem.description.observations) else {})

    def __post_init__(self) -> None:
        problem, hyper = self.problem, self.hyper
        self.model: Model = self.policy_class.model_class(problem)
        self.random = np.random.default_rng(seeds.exploring(self.settings.seed))
        self.buffer = ReplayBuffer(
            self.model.encoder, self.model.actions.dtype, problem.description.mask_width,
            hyper.buffer_size, hyper.buffer_megabytes,
        )  # fmt: skip
        self.is_warm = False
        """Whether it started from another run's policy."""
        self.has_terminated = False
        """Whether any episode has ended in a final state."""
        self._hindsight = Hindsight.of(problem.description.observations)
        initial = self.model.init(hyper.width, self.random)
        self._optimiser = Optimiser(type(self).loss, TrainState.of(initial))
        minibatch_bytes = hyper.batch_size * self.model.encoder.row_bytes
        self._round_size = min(max(_ROUND_BYTES // minibatch_bytes, 1), _LONGEST_ROUND)
        self._updates_due, self._counted, self._is_real_time = 0.0, 0, False
        self._largest_reward = 0.0
        self._last_good: Policy | None = None
        self._last_good_at = 0

    @abstractmethod
    def loss_arguments(self, sample: Sample) -> tuple[Any, ...]:
        """What `loss` takes after its minibatch: arrays with a row for each transition."""

    @property
    def parameters(self) -> Parameters:
        return self._optimiser.state.parameters

    @property
    def has_started(self) -> bool:
        """Whether it has enough steps to learn from."""
        return self.buffer.transitions.written >= self.hyper.learning_starts

    def observe(self, step: Step[Batch]) -> None:
        self.buffer.add(step, self.model.actions.encode(step.actions))
        self._updates_due += self.has_started * self.hyper.replay_ratio * step.copies
        self._is_real_time = (
            bool(self.problem.description.device) and step.states.session != RECORDED
        )

    def update(self) -> None:
        """A device is never kept waiting: it forgoes the updates that there is no time for."""
        hyper = self.hyper
        while self._updates_due >= self._round_size:
            if self._is_real_time and self._optimiser.is_busy():
                self._updates_due = self._round_size
                return
            self._updates_due -= self._round_size
            self._update_statistics()
            falling = 1 - (1 - _FINAL_LEARNING_RATE) * self.clock.progress
            rates = Rates(falling * hyper.learning_rate, hyper.weight_decay, hyper.target_rate)
            self._optimiser.start(self._minibatches(), rates)
            self._check()

    def metrics(self) -> dict[str, float]:
        found = {name: float(each.mean()) for name, each in self._optimiser.metrics.items()}
        return found | {"value": found["value"] * self.model.rewards.unit} if found else {}

    def policy(self) -> Policy:
        """The target network is an average of recent weights, and so acts more steadily."""
        arrays = self._optimiser.state.target | self.model.statistics()
        return self.policy_class(self.problem, self.settings, arrays)

    def state(self) -> dict[str, Array]:
        """Its names are its own, since the policy that a run keeps may be an earlier one."""
        own = dict(enumerate(jax.tree.leaves(self._optimiser.state))) | self.model.statistics()
        flags = self.is_warm, self.has_terminated
        numbers = self.clock.progress, self._counted, self._largest_reward, *flags
        return {f"learner.{name}": x for name, x in own.items()} | {"learner": np.array(numbers)}

    def restore(self, arrays: Arrays) -> None:
        own = {name: np.empty_like(array) for name, array in self.state().items()}
        copy_into(own, arrays)
        own = {name.removeprefix("learner."): array for name, array in own.items()}
        leaves, structure = jax.tree.flatten(self._optimiser.state)
        leaves = [own[str(at)] for at in range(len(leaves))]
        self._optimiser.state = jax.tree.unflatten(structure, leaves)
        self.model.load_statistics(own)
        self.clock.progress, counted, self._largest_reward, *flags = own["learner"].tolist()
        self.is_warm, self.has_terminated = map(bool, flags)
        self._counted = min(int(counted), self.buffer.transitions.written)
        self.buffer.relink()
        self.random.bit_generator.advance(self._counted << 64)  # type: ignore[attr-defined]

    def experience(self) -> Mapping[str, Ring]:
        return self.buffer.rings()

    def warm_start(self, policy: Policy) -> None:
        parameters = {name: np.empty_like(array) for name, array in self.parameters.items()}
        try:
            copy_into(parameters, policy.arrays)
            self.model.load_statistics(policy.arrays)
        except (KeyError, ValueError):
            raise InvalidInputError(
                "that run has another network than this one needs: use its algorithm, its width "
                "and its horizon"
            ) from None
        self._optimiser.state, self.is_warm = TrainState.of(parameters), True

    def finish(self) -> None:
        self._optimiser.wait()
        self._check()

    def _update_statistics(self) -> None:
        ring = self.buffer.transitions
        new = ring[np.arange(max(self._counted, ring.oldest), ring.written)]
        stride = _IMAGE_STRIDE if self._counted else len(new) // _IMAGE_STRIDE + 1
        self._counted = ring.written
        if len(new):
            seen = self.buffer.observations[new["after"]]
            self.model.encoder.observe(seen["numbers"], self.buffer.contents(seen[::stride])[1])
            self.model.rewards.moments.add(new["reward"][:, None].astype(float))
            self.has_terminated |= bool(new["terminated"].any())
            self._largest_reward = max(self._largest_reward, float(np.abs(new["reward"]).max()))

    def _minibatches(self) -> Any:
        """The arguments of `loss`, each as [update, transition, ...]."""
        buffer, discount, hyper = self.buffer, self.problem.discount, self.hyper
        shape = self._round_size, hyper.batch_size
        serials = buffer.draw(shape[0] * shape[1], self.random)
        n_step = hyper.n_step or (3 if self.has_terminated else 1)
        sample = buffer.sample(serials, n_step, discount)
        if self._hindsight and n_step == 1:
            self._hindsight.relabel(sample, serials, buffer, discount, self.random)
        before, after = (
            self.model.encoder.inputs(*buffer.contents(rows.reshape(shape)))
            for rows in (sample.before, sample.after)
        )
        returns = sample.returns / np.float32(self.model.rewards.unit)
        flat = sample.actions, returns, sample.discounts, *self.loss_arguments(sample)
        actions, returns, discounts, *arguments = (x.reshape(*shape, *x.shape[1:]) for x in flat)
        return Minibatch(before, actions, returns, discounts, after), *arguments

    def _check(self) -> None:
        """Raise if the values have blown up. Otherwise, now and then, keep the policy."""
        if not (metrics := self.metrics()):
            return
        plausible = (
            max(self._largest_reward, self.model.rewards.unit) * self.problem.effective_horizon
        )
        if not (abs(metrics["value"]) <= _DIVERGED * plausible and np.isfinite(metrics["loss"])):
            error = DivergedError(
                f"learning diverged: values reached {metrics['value']:.3g}, where no reward was "
                f"over {self._largest_reward:.3g}. Lower --hyper.learning-rate, or --gamma"
            )
            error.last_good = self._last_good
            raise error
        if abs(metrics["value"]) <= plausible and self._counted > 1.1 * self._last_good_at:
            self._last_good, self._last_good_at = self.policy(), self._counted
