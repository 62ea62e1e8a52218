"""Q values, a given policy's values, and the exact figures beside a score."""

from pathlib import Path

import numpy as np
import pytest

import agent_service
from agent_service import solve
from stepwire.errors import InvalidInputError, StepwireError
from tests import reference
from tests.helpers import train, world
from tests.processes import agent_process, stepwire, stepwire_json

HEADER = "state,action,next_state,reward,probability\n"
LOOP = HEADER + "a,stay,a,-1,1\na,go,b,-2,1\nb,go,end,8,1"


def table(text):
    Path("table.csv").write_text(text)
    return {"table": "table.csv"}


def value_of(policy, options=None, **goal):
    Path("mine.csv").write_text(policy)
    return solve("mdp", options, policy="mine.csv", **goal)


@pytest.mark.slow
def test_solve_gives_q_and_the_final_states():
    flags = "solve", "mdp", "--set", f"table={table(LOOP)['table']}", "--gamma", 0.5
    assert stepwire(*flags).stdout.splitlines() == [
        "state       V  action  Q(stay)   Q(go)",
        "a      2.0000      go   0.0000  2.0000",
        "b      8.0000      go        .  8.0000",
        "",
        "final states: end",
        "optimal discounted return from the start: 2",
    ]
    facts = stepwire_json(*flags, "--out", "best")
    assert facts["action_values"] == [[0, 2], [None, 8], [None, None]]
    assert (facts["actions"], facts["final_states"]) == (["stay", "go"], ["end"])
    assert Path("best/q.csv").read_text().split() == [
        "state,stay,go",
        "a,0.0,2.0",
        "b,,8.0",
        "end,,",
    ]
    shown = stepwire(*flags, "--policy", "best/policy.csv").stdout
    assert shown.endswith("this policy's discounted return from the start: 2\n")


@pytest.mark.parametrize("goal", [{"gamma": 0.9}, {"horizon": 3}, {"objective": "average"}])
def test_the_largest_q_is_v(goal):
    solution = solve("mdp", {"name": "queue"}, **goal)
    assert solution.action_values.max(axis=1) == pytest.approx(solution.values, abs=1e-5)


def test_a_stochastic_policy_is_valued():
    rows = "".join(f"{state},0.25,0.75\n" for state in range(7))
    solution = value_of("state,take,wait\n" + rows, gamma=0.5)
    assert solution.start_value == pytest.approx(0.25 * 15.0625 + 0.75 * 4.525)
    assert solution.action_values[0] == pytest.approx([15.0625, 4.525])


@pytest.mark.parametrize(
    ("rows", "goal", "values"),
    [
        ("a,stay", {"gamma": 0.5}, [-2, np.nan, 0]),
        ("a,stay", {"gamma": 1}, [-np.inf, np.nan, 0]),
        ("a,stay\nb,go", {"horizon": 3}, [-3, 8, 0]),
        ("a with 3 left,stay\na with 2 left,go\nb with 1 left,go", {"horizon": 3}, [5, np.nan, 0]),
    ],
)
def test_a_policy_needs_only_the_states_that_it_reaches(rows, goal, values):
    solution = value_of("state,action\n" + rows, table(LOOP), **goal)
    assert solution.values == pytest.approx(values, nan_ok=True)
    assert solution.start_value == values[0]


def test_a_policy_is_valued_by_its_average_reward():
    solution = value_of("state,action\na,go\nb,go", table(LOOP), objective="average")
    assert solution.start_value == pytest.approx(3)


@pytest.mark.parametrize("goal", [{}, {"horizon": 2}])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,go", "comes to state b, and has no"), ("a,go\nb,stay", "b does not allow action stay")],
)
def test_a_policy_that_cannot_be_followed_is_refused(rows, cause, goal):
    with pytest.raises(InvalidInputError, match=f"mine.csv: .*{cause}"):
        value_of("state,action\n" + rows, table(LOOP), **goal)


def test_exact_figures_obey_a_time_limit_that_matters():
    options = {"layout": "frozenlake8x8"}
    score = train("gridworld", options, gamma=1, steps=2_000_000, episodes=20_000).score
    model = world("gridworld", **options).model()
    assert score["optimal_value"] == pytest.approx(reference.optimal_values(model, 1, 200)[0])
    assert score["exact_value"] == pytest.approx(score["mean_return"], abs=0.015)
    assert score["exact_time_limit"] == 200


def test_exact_figures_are_those_of_the_limit_that_was_scored():
    run = train("mdp", table(LOOP), gamma=0.5, steps=1000)
    usual = agent_service.evaluate(run, episodes=2, in_process=True)
    short = agent_service.evaluate(run, {"time_limit": 1}, episodes=2, in_process=True)
    keys = "score", "exact_value", "optimal_value", "gap", "exact_time_limit", "value_within_limit"
    assert [usual[key] for key in keys] == [2, 2, 2, 0, None, 2]
    assert [short[key] for key in keys] == [-2, -2, -1, 1, 1, -2]


def test_the_lakes_published_optimum_stands_beside_a_discounted_score():
    score = train("gridworld", {"layout": "frozenlake8x8"}, steps=2_000_000).score
    assert score["optimal_value"] == pytest.approx(0.41464, abs=1e-5)


@pytest.mark.parametrize("states", [5000, pytest.param(30_000, marks=pytest.mark.soak)])
def test_a_random_table_is_solved(states):
    random = np.random.default_rng(0)
    successors, rewards = random.integers(states, size=(states, 2, 3)), random.random((states, 2))
    rows = (f"{s},{a},{to},{rewards[s, a]},1/3\n" for (s, a, _), to in np.ndenumerate(successors))
    values = solve("mdp", table(HEADER + "".join(rows)), gamma=0.99).values
    backed_up = (rewards + 0.99 * values[successors].mean(axis=2)).max(axis=1)
    reached = ~np.isnan(values)
    assert reached.mean() > 0.99
    assert backed_up[reached] == pytest.approx(values[reached], abs=1e-9)


@pytest.mark.soak
def test_a_solve_that_nobody_asked_for_stops_at_its_budget():
    run = train("mdp", table(LOOP), steps=100, episodes=1)
    assert "optimal_value" in run.score
    random = np.random.default_rng(0)
    rows = (f"{s},go,{to},1,1/200\n" for s in range(200) for to in random.permutation(200))
    Path("wide.csv").write_text(HEADER + "".join(rows) + "0,end,end,0,1\n")
    run = train("mdp", {"table": "wide.csv"}, horizon=100_000, bins="2", steps=100, copies=1)
    assert run.status == "finished" and "optimal_value" not in run.score


@pytest.mark.soak
def test_an_agent_leaves_every_solve_to_another_process():
    Path("paying.csv").write_text(HEADER + "a,stay,a,1,1")
    with agent_process() as process, agent_service.Agent(process.address) as agent:
        agent.start("mdp", {"table": "paying.csv"}, name="paying", gamma=1)
        assert "the total reward is unbounded" in list(agent.watch("paying"))[-1]["error"]
        agent.start("mdp", table(LOOP), name="loop", gamma=0.5, steps=1000)
        assert list(agent.watch("loop"))[-1]["score"]["optimal_value"] == 2
        assert agent.evaluate("loop", {"time_limit": 1})["optimal_value"] == -1
        with pytest.raises(StepwireError, match="did you mean 'time_limit'") as raised:
            agent.evaluate("loop", {"time_limt": 1})
        assert raised.type is InvalidInputError
