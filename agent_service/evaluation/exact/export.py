"""An exact solution as CSV files."""

from agent_service.core.state_tables import write_numbers, write_policy
from agent_service.evaluation.exact.solution import Solution
from agent_service.runs.export import Writers


def solution_files(solution: Solution) -> Writers:
    problem, values, q = solution.problem, solution.values[:, None], solution.action_values
    names, horizon = problem.names(solution.policy.size), problem.horizon or 1
    first_step = names.states[horizon - 1 :: horizon]
    files: Writers = {
        "values.csv": lambda path: write_numbers(path, problem.state_names(), ["value"], values),
        "q.csv": lambda path: write_numbers(path, first_step, names.actions, q),
    }
    if solution.is_optimal:
        files["policy.csv"] = lambda path: write_policy(path, names, solution.policy.ravel())
    return files
