"""Every algorithm, with every exploration and kind of features, on problems that trip learners."""

from itertools import product

import numpy as np
import pytest

from agent_service.config.registry import find_algorithm
from tests.helpers import LINEAR, map_file, train

# The first action of each state is its worst. The jump is missing, and so masked, in all but one.
MASKED = """state,action,next_state,reward,probability
a,back,a,-1,1
a,on,b,-1,0.8
a,on,a,-1,0.2
b,back,a,-1,1
b,on,c,-1,0.8
b,on,a,-1,0.2
b,jump,d,-2,1
c,back,b,-1,1
c,on,d,-2,1
d,back,a,-1,1
d,on,end,-1,1
"""
PROBLEMS = {
    "masked": ("mdp", {"table": map_file(MASKED, "masked.csv"), "discount": 0.95}),
    "undiscounted": ("gridworld", {"layout": "4x3"}),
    "large rewards": ("gridworld", {"goal_reward": 1e7, "water_reward": -1e7}),
}
PLANNERS = "dyna-q", "prioritized-sweeping", "replay"
BANDITS = "ucb", "thompson"
EXPLORATIONS = "epsilon-greedy", "softmax"


def cases(problems, every):
    """All of them, of which one in `every` is quick."""
    combinations = [
        (algorithm, features, exploration, problem)
        for algorithm in LINEAR
        for features, exploration, problem in product(
            find_algorithm(algorithm).feature_kinds, EXPLORATIONS, problems
        )
    ]
    return [
        pytest.param(*case, marks=[pytest.mark.soak] * bool(number % every))
        for number, case in enumerate(combinations)
    ]


def run(algorithm, problem, **settings):
    def watch(_, step):
        masks = step.states.masks
        assert masks is None or masks[np.arange(step.copies), step.actions[0]].all()

    name, options = PROBLEMS[problem]
    if algorithm == "td":  # even chances, on the masked action too
        actions, states = ("back,on,jump", 5) if name == "mdp" else ("up,down,left,right", 11)
        row, states = ",".join([f"1/{len(actions.split(','))}"] * len(actions.split(","))), states
        states = 23 if problem == "large rewards" else states
        with open("policy.csv", "w") as file:  # noqa: PTH123
            print(f"state,{actions}", *(f"{s},{row}" for s in range(states)), sep="\n", file=file)
        settings["policy"] = "policy.csv"
    if algorithm in BANDITS:
        settings["gamma"] = 0
    found = train(name, options, algorithm=algorithm, callbacks=[watch], **settings)
    assert np.isfinite(found.policy.weights).all()
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "features", "exploration", "problem"), cases(PROBLEMS, 17))
def test_no_budget_gives_nan_or_a_masked_action_and_a_large_one_finds_the_optimum(
    algorithm, features, exploration, problem
):
    settings = {"features": features, "exploration": exploration}
    run(algorithm, problem, steps=60, **settings)
    steps = 100_000 if algorithm in (*PLANNERS, *BANDITS, "td") else 1_000_000
    score = run(algorithm, problem, steps=steps, **settings).score
    if algorithm != "td":
        assert score["gap"] <= 0.05 * abs(score["optimal_value"])
