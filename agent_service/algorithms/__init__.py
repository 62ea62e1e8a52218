"""The built-in algorithms, a file each, and what a user needs to write another."""

from agent_service.core.learner import Learner
from agent_service.core.policy import Choice, Policy
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.td_update import TDStep as Step

__all__ = ["Algorithm", "Choice", "Learner", "Policy", "Step"]
