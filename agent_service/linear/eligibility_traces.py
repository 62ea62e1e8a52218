"""Accumulating eligibility traces (Sutton and Barto, chapter 12)."""

import math

import numpy as np

from agent_service.core.memory import check_bytes
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.td_update import TDStep, Traces
from stepwire.core.arrays import Array, Integers

_LEAST_ELIGIBLE = 0.01  # a decision less eligible than this is forgotten
_LONGEST = 1000


class WithTraces(Algorithm):
    """Passes each error back to a copy's recent decisions, decaying by gamma * lambda a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._decay = self.problem.discount * self.settings.lambda_
        steps = math.log(_LEAST_ELIGIBLE) / math.log(min(max(self._decay, 1e-9), 1 - 1e-9))
        self._length = min(int(steps) + 1, _LONGEST)
        self._traces: dict[int, Traces] = {}

    def cut(self, step: TDStep, lengths: Integers) -> None:
        """Zero the lengths of any copies whose past should not share in this step's error."""

    def learn(self, step: TDStep) -> float:
        session, encoded = step.states.session, self.values.features.of(step.states)
        trace = self._traces.get(session) or self._blank(encoded, step)
        self._traces[session] = trace = trace._replace(newest=(trace.newest + 1) % self._length)
        self.cut(step, trace.lengths)
        trace.encoded[trace.newest], trace.actions[trace.newest] = encoded, step.actions
        np.minimum(trace.lengths + 1, self._length, out=trace.lengths)
        error = self.move_towards(self.values, step, self.target(step), trace)
        trace.lengths[step.ended] = 0
        return error

    def on_new_features(self) -> None:
        self._traces.clear()

    def end_session(self, session: int) -> None:
        self._traces.pop(session, None)

    def _blank(self, encoded: Array, step: TDStep) -> Traces:
        needed = self._length * (encoded.nbytes + step.actions.nbytes)
        check_bytes(needed, "keeping the traces", "use fewer copies or a smaller lambda")
        rings = (np.zeros((self._length, *x.shape), x.dtype) for x in (encoded, step.actions))
        return Traces(next(rings), next(rings), np.zeros(step.copies, np.int32), 0, self._decay)
