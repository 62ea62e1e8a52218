"""The built-in kinds of policy, by the names that runs store. They need none of a user's code."""

from agent_service.core.policy import Policy
from agent_service.linear.policy import GivenPolicy, LinearPolicy, LogisticPolicy
from agent_service.neural.policy import GreedyPolicy, MeanPolicy

LINEAR: dict[str, type[Policy]] = {
    "linear": LinearPolicy,
    "logistic": LogisticPolicy,
    "given": GivenPolicy,
}
NETWORKS: dict[str, type[Policy]] = {"q-network": GreedyPolicy, "actor-critic": MeanPolicy}
BUILT_IN = LINEAR | NETWORKS


def kind_of(policy_class: type[Policy]) -> str:
    return next((name for name, known in BUILT_IN.items() if known is policy_class), "own")
