"""A step of `make_vec`, beside Gymnasium's own vector environments. Medians, in microseconds."""

from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle
from typing import Any

import gymnasium
import numpy as np

import stepwire
from benchmarks.envs import Computing
from benchmarks.harness import Table, in_turns, microseconds, serving_ours, timed, wire
from stepwire.core.arrays import Floats

PRIVATE = "benchmarks.envs:Computing"
LABELS = {"Computing": "1 ms of computing a step", PRIVATE: "the same, in a private service"}


def steps_of(envs: Any) -> Floats:
    envs.reset(seed=0)
    actions = cycle(np.random.default_rng(0).integers(2, size=(101, envs.num_envs)))
    return timed(lambda: envs.step(next(actions)), 1)


def run() -> Table:
    yield "environment", "copies", "Stepwire", "Gymnasium's best", "which is", "an empty round trip"
    with serving_ours("Computing") as service:
        for name, copies in (
            ("gym:CartPole-v1", 256),
            ("gym:CartPole-v1", 2560),
            ("Computing", 2),
            ("Computing", 8),
            ("Computing", 32),
            (PRIVATE, 8),
        ):
            if name in LABELS:
                theirs = {
                    "AsyncVectorEnv": gymnasium.vector.AsyncVectorEnv(
                        [Computing] * copies, context="spawn"
                    ),
                    "SyncVectorEnv": gymnasium.vector.SyncVectorEnv([Computing] * copies),
                }
            else:
                modes = {
                    "its own vectorised CartPole": "vector_entry_point",
                    "SyncVectorEnv": "sync",
                }
                theirs = {
                    key: gymnasium.make_vec("CartPole-v1", copies, mode)
                    for key, mode in modes.items()
                }
            with ExitStack() as stack:
                at = None if name == PRIVATE else service.address
                every = theirs | {"ours": stepwire.make_vec(name, copies, at=at)}
                trials = {
                    key: partial(steps_of, stack.enter_context(closing(envs)))
                    for key, envs in every.items()
                }
                found = {
                    key: np.median(x)
                    for key, x in in_turns(empty=partial(wire, "stream"), **trials).items()
                }
            best = min(theirs, key=found.__getitem__)
            yield (
                LABELS.get(name, name),
                copies,
                microseconds(found["ours"]),
                microseconds(found[best]),
                best,
                microseconds(found["empty"]),
            )
