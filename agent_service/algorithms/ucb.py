"""Upper confidence bounds on linear features (Li, Chu, Langford and Schapire, 2010)."""

from agent_service.algorithms.bayesian import Bayesian


class UpperConfidenceBound(Bayesian):
    """Takes the action that could plausibly be best: the highest mean plus its uncertainty."""

    def deviations(self, shape: tuple[int, ...]) -> float:
        return 2.5
