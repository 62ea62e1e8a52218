"""An advert-click bandit: a user arrives, an advert is shown, and the user may click."""

from typing import Annotated

import numpy as np
from gymnasium import spaces
from pydantic import Field

from env_service.world import Copies, World
from stepwire.arrays import Array, Batch, Floats, Integers
from stepwire.compiled import kernel
from stepwire.description import Description
from stepwire.outcome import TERMINATED, Endings, Info, Outcome
from stepwire.randomness import Stream, new_stream, normals, uniform
from stepwire.validation import Fields

_RELUCTANCE = 3.0  # the log-odds against a click from a user with no tastes


class AdsOptions(Fields):
    adverts: Annotated[int, Field(ge=2, le=10_000)] = 20
    """How many adverts there are to choose from."""
    features: Annotated[int, Field(ge=1, le=1_000)] = 16
    """How many numbers describe a user."""
    world: Annotated[int, Field(ge=0)] = 0
    """Picks the users' tastes. A run's seed never does, so evaluation meets the same world."""


class Ads(World):
    """Choose an advert for each user; a click pays 1."""

    Options = AdsOptions

    def __init__(self, options: AdsOptions) -> None:
        self.tastes = np.random.default_rng(options.world).normal(
            scale=1.5 / options.features**0.5, size=(options.adverts, options.features)
        )
        self.description = Description(
            spaces.Box(-np.inf, np.inf, (options.features,), np.float32),
            spaces.Discrete(options.adverts),
            discount=0.0,
            time_limit=1,
            step_seconds=1e-7,
            reward_levels=(0.0, 1.0),
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> Copies:
        return AdsCopies(self.tastes, copies)


class AdsCopies(Copies):
    def __init__(self, tastes: Floats, count: int) -> None:
        self._tastes, self._count = tastes, count
        self._stream = new_stream(None)
        everyone = np.arange(count, dtype=np.uint32)
        self._endings = Endings(everyone, np.full(count, TERMINATED, np.uint8))

    def reset(self, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._stream = new_stream(seed)
        return Outcome([self._next_users()])

    def step(self, actions: Batch) -> Outcome:
        clicks = _clicks(self._tastes, self._users, actions[0], self._stream)
        return Outcome([self._next_users()], clicks, endings=self._endings)

    def _next_users(self) -> Array:
        self._users: Array = normals(self._stream, self._count, self._tastes.shape[1])
        return self._users


@kernel
def _clicks(tastes: Floats, users: Array, adverts: Integers, stream: Stream) -> Integers:
    clicks = np.empty(len(users), np.uint8)
    for i in range(len(users)):
        appeal = 0.0
        for k in range(users.shape[1]):
            appeal += tastes[adverts[i], k] * users[i, k]
        clicks[i] = uniform(stream) * (1 + np.exp(_RELUCTANCE - appeal)) < 1
    return clicks
