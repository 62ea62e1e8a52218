"""Q-learning from stored experience (Lin, 1992), replayed backwards on lambda-returns."""

import numpy as np

from agent_service.core.action_values import largest
from agent_service.core.schedules import boldness
from agent_service.core.step import RECORDED, States, Step
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.features.base import feature, width
from agent_service.linear.replay_buffer import BROKEN, FINAL, ReplayBuffer, Rows
from agent_service.linear.td_update import fill_values
from agent_service.runs.checkpoints import Arrays
from stepwire.core.arrays import Array, Flags, Floats
from stepwire.numerics.compiled import inlined, kernel
from stepwire.numerics.randomness import RngState, random_bits, uniform

_STRETCH = 32  # steps replayed in a row
_GAP = 0.5  # the advantage-learning term
_RELEARNING = 24  # passes over the experience, after the features change
_RECORDED = 1_000_000  # the most steps kept from recordings


class Replay(Algorithm):
    """The return is G = r + gamma * ((1 - lambda) * max Q(s', .) + lambda * G') (Peng, 1993).

    The target is G less half of what the action seems to lose against the best one (Baird, 1999).
    That leaves the best action's value as it is and widens its lead, which coarse features need.
    """

    plans = True

    def __post_init__(self) -> None:
        self.experience: dict[int, ReplayBuffer] = {}
        self._owed = 0

    def update(self, step: Step) -> float:
        session, features = step.states.session, self.values.features
        if session not in self.experience:
            self.experience[session] = self._room(step.states, session)
        self.experience[session].add(step, features)
        self._owed += self.settings.planning * step.copies
        self._replay(self._to_replay(session), self._owed // _STRETCH)
        self._owed %= _STRETCH
        return 0.0

    def start_over(self) -> None:
        for kept in self.experience.values():
            kept.encode_again(self.values.features)
        for kept in self.experience.values():
            rows = min(kept.written, kept.span) * kept.copies
            self._replay(kept, _RELEARNING * rows // _STRETCH)

    def forget(self, session: int) -> None:
        if session in self.experience:
            self.experience[session].cut()

    def state(self) -> dict[str, Array]:
        return {
            f"experience {session} {name}": array
            for session, kept in self.experience.items()
            for name, array in kept.state().items()
        }

    def restore(self, arrays: Arrays) -> None:
        leaves = self.problem.observations.leaves
        keys = (key.split() for key in arrays if key.startswith("experience "))
        for session in sorted({int(words[1]) for words in keys}):

            def stored(name: str, session: int = session) -> Array:
                return arrays[f"experience {session} {name}"]

            batch = [stored(f"leaf{k}") for k in range(len(leaves))]
            for leaf, array in zip(leaves, batch, strict=True):
                if array.dtype != leaf.dtype or array.shape[2:] != leaf.shape:
                    raise ValueError(f"the stored steps do not fit {leaf.name}")
                leaf.check(array, bounded=False)
            if stored("actions").max() >= self.problem.actions.count:
                raise ValueError("a stored step has an unknown action")
            masked = f"experience {session} masks" in arrays
            masks = np.ones((1, self.problem.actions.count), bool) if masked else None
            like = States([array[:, 0].copy() for array in batch], masks)
            self.experience[session] = self._room(like, session)
            self.experience[session].restore(stored, self.values.features)

    def _room(self, like: States, session: int) -> ReplayBuffer:
        steps = _RECORDED if session < 0 else self.settings.steps // self.settings.sessions
        return ReplayBuffer(like, self.problem.actions.dtype, self.values.features, steps)

    def _to_replay(self, session: int) -> ReplayBuffer:
        """A session's own steps or, as often as they outnumber those, the recorded ones."""
        own = self.experience[session]
        if session < 0 or not (recorded := self.experience.get(RECORDED)):
            return own
        share = recorded.written / (recorded.written + own.written * own.copies)
        return recorded if random_bits(self.rng, 1)[0] < share * 2**32 else own

    def _replay(self, kept: ReplayBuffer, stretches: int) -> None:
        values = self.values
        usual = boldness(self.settings.steps) * (0.2 - 0.18 * self.progress)
        alpha = values.alpha.now() if values.alpha else usual / values.features.energy
        rule = alpha, self.problem.discount, self.settings.lambda_
        ring = kept.rows, kept.masks, kept.span, kept.written
        self.planned += _replay(values.weights, *ring, *rule, stretches, self.rng)


@kernel
def _replay(
    weights: Floats, rows: Rows, masks: Flags | None, span: int, written: int,
    alpha: float, discount: float, decay: float, stretches: int, rng: RngState,
) -> int:  # fmt: skip
    """Gives the number of updates. Stretches may overhang either end of the ring, so that every
    step is replayed as often.
    """
    encoded, actions, rewards, sequels = rows
    oldest, q = max(written - span, 0), np.empty((1, weights.shape[1]))
    updates = 0
    for _ in range(stretches):
        base = int(uniform(rng) * (len(rewards) // span)) * span
        end = oldest + 1 + int(uniform(rng) * (written - oldest + _STRETCH - 1))
        best_next = future = np.nan  # the newest row has no successor yet
        for time in range(min(end, written - 1), max(end - _STRETCH, oldest) - 1, -1):
            row = base + time % span
            fill_values(weights, encoded, row, q, 0)
            action, taken = actions[row], q[0, actions[row]]
            _forbid(q, masks, row)
            best = largest(q, 0)
            if sequels[row] == FINAL:
                future = rewards[row]
            elif sequels[row] == BROKEN or np.isnan(future):
                best_next = future = best
                continue
            else:
                future = rewards[row] + discount * ((1 - decay) * best_next + decay * future)
            change = alpha * (future - _GAP * (best - taken) - taken)
            for k in range(width(encoded)):
                index, strength = feature(encoded, row, k)
                weights[index, action] += change * strength
                q[0, action] += change * strength * strength
            best_next, updates = largest(q, 0), updates + 1
    return updates


@inlined
def _forbid(q: Floats, masks: Flags | None, row: int) -> None:
    if masks is not None:
        for action in range(q.shape[1]):
            q[0, action] = q[0, action] if masks[row, action] else -np.inf
