"""SARSA(lambda) (Rummery and Niranjan, 1994)."""

from agent_service.algorithms.sarsa import Sarsa
from agent_service.linear.eligibility_traces import WithTraces


class SarsaLambda(WithTraces, Sarsa):
    """SARSA with traces. It learns the policy that it follows, so nothing cuts them."""
