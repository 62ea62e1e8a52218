"""A limit on the work of an exact solve."""

import math
from dataclasses import dataclass

_CALL = 10_000  # the cost of any call into NumPy or SciPy, however small its arrays


class OverBudgetError(Exception):
    """The work would pass the budget."""


@dataclass
class WorkBudget:
    """Counts multiply-adds rather than seconds, so that the outcome does not depend on the load."""

    left: float = math.inf

    def spend(self, work: float) -> None:
        """Call this before doing the work."""
        self.left -= work + _CALL
        if self.left < 0:
            raise OverBudgetError
