"""Gradient descent under JAX, many updates to a call, on a thread beside the loop."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from platformdirs import user_cache_path

from agent_service.neural.networks import Parameters, Tensor

# JAX would take most of a GPU's memory, and leave none for a second run.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    jax.config.update("jax_compilation_cache_dir", str(user_cache_path("stepwire") / "jax"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

Metrics = dict[str, Tensor]
Loss = Callable[..., tuple[Tensor, Metrics]]
"""Takes the parameters, the target network's, and a minibatch's arguments."""

_ADAM = optax.scale_by_adam(b2=0.99)


class Rates(NamedTuple):
    learning: Tensor
    weight_decay: Tensor
    target: Tensor


class TrainState(NamedTuple):
    parameters: Parameters
    target: Parameters
    adam: Any

    @classmethod
    def of(cls, parameters: Parameters) -> "TrainState":
        shapes = jax.eval_shape(_ADAM.init, parameters)  # running it would compile for each shape
        return cls(
            parameters, parameters, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        )


class Optimiser:
    """Runs rounds of updates, one after another. A round's result is adopted when the next is
    started, so the loop acts at a fixed lag, whatever the timing.
    """

    def __init__(self, loss: Loss, state: TrainState) -> None:
        self._loss = loss
        self.state = state
        """The latest that was adopted, as NumPy arrays."""
        self.metrics: Metrics = {}
        self._thread = ThreadPoolExecutor(1, "optimiser")
        self._running: Future[Any] | None = None

    def is_busy(self) -> bool:
        return bool(self._running and not self._running.done())

    def start(self, minibatches: Any, rates: Rates) -> None:
        """Queue an update for each minibatch, and then wait for the round before."""
        rates = Rates(*map(np.float32, rates))
        queued = self._thread.submit(self._round, self._running, self.state, minibatches, rates)
        self.wait()
        self._running = queued

    def wait(self) -> None:
        if self._running:
            self.state, self.metrics = jax.device_get(self._running.result())
            self._running = None

    def _round(self, earlier: Future[Any] | None, state: TrainState, *arguments: Any) -> Any:
        state = earlier.result()[0] if earlier else jax.device_put(state)
        return jax.block_until_ready(_descend(self._loss, state, *arguments))


@partial(jax.jit, static_argnums=0)
def _descend(
    loss: Loss, state: TrainState, minibatches: Any, rates: Rates
) -> tuple[TrainState, Metrics]:
    """AdamW (Loshchilov and Hutter, 2019). Before a normalisation, weights that grow unchecked
    make every later step count for less, so they decay.
    """

    def update(state: TrainState, minibatch: Any) -> tuple[TrainState, Metrics]:
        gradients, metrics = jax.grad(loss, has_aux=True)(
            state.parameters, state.target, *minibatch
        )
        directions, adam = _ADAM.update(gradients, state.adam)
        decaying = {name: x * (x.ndim > 1) for name, x in state.parameters.items()}
        directions = optax.tree.add_scale(directions, rates.weight_decay, decaying)
        parameters = optax.tree.add_scale(state.parameters, -rates.learning, directions)
        target = optax.incremental_update(parameters, state.target, rates.target)
        return TrainState(parameters, target, adam), metrics

    return jax.lax.scan(update, state, minibatches)
