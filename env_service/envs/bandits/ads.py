"""An advert-click bandit: a user arrives, an advert is shown, and the user may click."""

import math
from typing import Annotated

import numpy as np
from gymnasium import spaces
from pydantic import Field

from env_service.base import AutoresetBatch, BatchedEnv, EnvFactory, describe_built_in
from env_service.envs.rendering.canvas import bar_chart
from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers
from stepwire.core.outcome import TERMINATED, Endings, Info, LateRewards, Outcome, patched
from stepwire.core.validation import Fields
from stepwire.numerics.compiled import kernel
from stepwire.numerics.randomness import RngState, new_rng, normals, random_bits, uniform

_BIAS = 3.0  # P(click) = sigmoid(tastes[advert] @ user - _BIAS)


class AdsOptions(Fields):
    adverts: Annotated[int, Field(ge=2, le=10_000)] = 20
    """How many adverts there are to choose from."""
    features: Annotated[int, Field(ge=1, le=1_000)] = 16
    """How many numbers describe a user."""
    world: Annotated[int, Field(ge=0)] = 0
    """Picks the users' tastes. A run's seed never does, so evaluation meets the same world."""
    delay: Annotated[float, Field(ge=0, le=1e7)] = 0.0
    """The mean number of users who come between an advert and its click. It is exponential."""
    window: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """A click that would come more than this many users late never comes. Default: five delays."""
    drift: Annotated[int, Field(ge=0)] = 0
    """Tastes turn steadily, into unrelated ones over this many users. 0 for never."""
    lifetime: Annotated[int, Field(ge=0)] = 0
    """Each advert runs for this many users, then rests for as many, masked. 0 for always on."""
    elapsed: Annotated[int, Field(ge=0, le=10**15)] = 0
    """Users before the first. To score on a run's last tastes, give its steps a session."""


class Ads(EnvFactory):
    """Choose an advert for each user; a click pays 1."""

    def __init__(self, options: AdsOptions) -> None:
        self.options, random = options, np.random.default_rng(options.world)
        shape, scale = (options.adverts, options.features), 1.5 / options.features**0.5
        self._tastes, self._later_tastes = random.normal(scale=scale, size=(2, *shape))
        self._phases = random.permutation(options.adverts) * 2 / options.adverts
        window = options.window or math.ceil(5 * options.delay)
        self.description = describe_built_in(
            spaces.Box(-np.inf, np.inf, (options.features,), np.float32),
            spaces.Discrete(options.adverts),
            discount=0.0,
            time_limit=1,
            step_seconds=1e-7,
            reward_levels=(0.0, 1.0),
            has_masks=bool(options.lifetime),
            reward_window=window if options.delay else 0,
            drift_steps=options.drift,
            render_modes=["rgb_array", "ansi"],
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return AdsBatch(self, copies, render_mode)

    def tastes(self, users: int) -> Floats:
        """The click model's weights, as [advert, feature], once this many users have come."""
        if not self.options.drift:
            return self._tastes
        angle = math.pi / 2 * users / self.options.drift
        return math.cos(angle) * self._tastes + math.sin(angle) * self._later_tastes

    def running(self, users: int) -> Flags:
        """Whether each advert can be shown. Their phases are evenly spread, so one always can."""
        return (self._phases + users / self.options.lifetime) % 2 <= 1


class AdsBatch(AutoresetBatch):
    """One user a copy. Time counts this session's users. A masked advert gets no click."""

    def __init__(self, ads: Ads, count: int, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._ads = ads
        self._rng, self._time = new_rng(None), ads.options.elapsed
        self._all_copies = np.arange(count, dtype=np.uint32)
        self._reasons = np.full(count, TERMINATED, np.uint8)

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._rng = new_rng(seed)
        if len(copies) < self.count:  # time goes on, and the clicks that are due still come
            users = normals(self._rng, len(copies), self._ads.options.features)
            self._users: Array = patched(self._users, copies, users)
            return Outcome([self._users], masks=self._masks)
        if seed is not None:
            self._time = self._ads.options.elapsed
        self._pending = np.empty((3, 0), np.int64)  # when each click is due, its step, its copy
        return self._next_users()

    def step(self, actions: Batch) -> Outcome:
        ads, masks = self._ads, self._masks
        clicks = _clicks(ads.tastes(self._time), self._users, actions[0], self._rng)
        if masks is not None:
            clicks &= masks[0][actions[0]]
        late = self._delay(clicks) if ads.options.delay else None
        self._shown: int | None = actions[0][0]
        self.keep_final_frame(self._all_copies)
        self._time += self.count
        outcome = self._next_users()
        outcome.rewards, outcome.late_rewards = clicks, late
        outcome.endings = Endings(self._all_copies, self._reasons, masks=masks)
        return outcome

    def render(self) -> Array | str:
        chances = 1 / (1 + np.exp(_BIAS - self._ads.tastes(self._time) @ self._users[0]))
        running = range(len(chances)) if self._masks is None else np.flatnonzero(self._masks[0])
        bars = {f"advert {advert}": float(chances[advert]) for advert in running}
        if self.render_mode == "ansi":
            return "\n".join(f"{name}: {chance:.1%}" for name, chance in bars.items())
        shown = "" if self._shown is None else f"; advert {self._shown} was shown"
        best = max(bars, key=bars.__getitem__)
        return bar_chart(f"this user's chance of a click{shown}", bars, best)

    def _next_users(self) -> Outcome:
        options = self._ads.options
        self._users = normals(self._rng, self.count, options.features)
        self._masks: Flags | None = None
        self._shown = None
        if options.lifetime:
            self._masks = np.tile(self._ads.running(self._time), (self.count, 1))
        return Outcome([self._users], masks=self._masks)

    def _delay(self, clicks: Integers) -> LateRewards | None:
        """Take this step's clicks away, and give those of any step that are due in this one."""
        copies, clicks[:] = np.flatnonzero(clicks), 0
        draws = (random_bits(self._rng, len(copies)) + 0.5) * 2.0**-32
        delays = (-self._ads.options.delay * np.log(draws)).astype(np.int64)
        times, steps = self._time + copies + delays, np.full_like(copies, self.sequence)
        in_time = delays <= self._ads.description.reward_window
        pending = np.hstack([self._pending, np.array([times, steps, copies])[:, in_time]])
        due = pending[0] < self._time + self.count
        self._pending = pending[:, ~due]
        _, steps, copies = pending[:, due]
        return LateRewards(steps, copies, np.ones(len(copies))) if len(copies) else None


@kernel
def _clicks(tastes: Floats, users: Array, adverts: Integers, rng: RngState) -> Integers:
    clicks = np.empty(len(users), np.uint8)
    for i in range(len(users)):
        logit = 0.0
        for k in range(users.shape[1]):
            logit += tastes[adverts[i], k] * users[i, k]
        clicks[i] = uniform(rng) * (1 + np.exp(_BIAS - logit)) < 1
    return clicks
