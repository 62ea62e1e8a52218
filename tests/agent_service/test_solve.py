"""Exact answers under each objective, and tables of transitions."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from agent_service import solve
from agent_service.core.problem import Problem
from agent_service.evaluation.exact.solution import solve_model
from env_service.envs.tabular.transitions import Transition, tabulate
from stepwire.core.description import Description
from stepwire.errors import InvalidInputError, NotReadyError
from tests import reference
from tests.helpers import map_file, train, world, write_random_map
from tests.processes import stepwire, stepwire_json
from tests.reference import TAXI

HEADER = "state,action,next_state,reward,probability\n"


def solve_table(text, **goal):
    Path("table.csv").write_text(text, newline="")
    return solve("mdp", {"table": "table.csv"}, **goal)


def test_the_command_gives_waters_values_and_policy(address):
    solution = stepwire_json("solve", "gridworld", "--at", address)
    assert solution["values"] == pytest.approx(reference.WATER_VALUES, abs=2e-4)
    assert solution["start_value"] == pytest.approx(4.0187, abs=2e-4)
    assert solution["policy"][:5] == [3, 3, 3, 1, 1]
    assert reference.WATER_ARROWS in stepwire("solve", "gridworld").stdout


def test_four_by_three():
    values = solve("gridworld", {"layout": "4x3"}).values
    assert values == pytest.approx(reference.FOUR_BY_THREE_VALUES, abs=2e-4)


@pytest.mark.parametrize(
    ("name", "options", "goal", "value"),
    [
        ("gridworld", {"layout": "4x3", "goal_reward": 0.96, "hole_reward": -1.04}, {}, 0.7053),
        ("gridworld", {"layout": "cliff"}, {}, -13),
        ("gridworld", {"layout": "windy"}, {}, -15),
        ("gridworld", {"layout": "maze"}, {}, 0.95**13),
        ("gridworld", {"layout": "frozenlake8x8"}, {}, 0.41464),
        ("gridworld", {"layout": "frozenlake8x8"}, {"objective": "total"}, 1),
        ("gridworld", {"layout": "cliff"}, {"horizon": 5}, -5),
        ("gridworld", {"layout": "maze"}, {"objective": "average"}, 1 / 14),
        ("gym:FrozenLake8x8-v1", {}, {}, 0.41464),
        (f"gym:{TAXI}", {}, {"objective": "total"}, 7.93),
        ("mdp", {}, {"gamma": 0.5}, 15.0625),
        ("mdp", {}, {"gamma": 0.9}, 60.981),
        ("mdp", {"start": "take 1"}, {"gamma": 0.9}, (11.2997 - 20) / 0.9),
        ("mdp", {"start": "wait 1"}, {"gamma": 0.5}, (4.525 + 3) / 0.5),
        ("mdp", {}, {"horizon": 3}, 10.1),
        ("mdp", {}, {"horizon": 4}, 87.1),
        ("mdp", {"name": "queue"}, {"objective": "average"}, 2.7476),
    ],
)
def test_reference_figures(name, options, goal, value):
    assert solve(name, options, **goal).start_value == pytest.approx(value, abs=2e-4)


def test_waiting_wins_above_its_published_discount():
    assert [solve("mdp", gamma=gamma).policy[0] for gamma in (0.6132, 0.6134)] == [0, 1]


@pytest.mark.parametrize(
    ("start", "goal", "length"), [("11,6", "7,18", 16), ("29,9", "1,16", 35), ("9,0", "13,21", 25)]
)
def test_movingai_paths(shared_data, start, goal, length):
    options = {"map": shared_data / "movingai/random-32-32-10.map", "start": start, "goal": goal}
    assert solve("gridworld", options).start_value == -length


def test_a_large_map():
    assert solve("gridworld", {"map": write_random_map(500)}).start_value == -998


def test_walled_off_cells_are_left_unsolved():
    Path("map.txt").write_text("SG#.")
    solution = stepwire_json("solve", "gridworld", "--set", "map=map.txt")
    assert (solution["values"], solution["policy"]) == ([-1, 0, None], [3, None, None])


@st.composite
def processes(draw):
    """Small tables with masks, loops and zero rewards, in which no reward is positive."""
    names = [str(state) for state in range(draw(st.integers(1, 4)))]
    transitions = []
    for state in names:
        for action in draw(st.sampled_from(["a", "ab", "bc"])):
            successors = draw(st.lists(st.sampled_from([*names, "end"]), min_size=1, max_size=3))
            reward = draw(st.sampled_from([0, -1, -5]))
            transitions += [
                Transition(state, action, s, reward, 1 / len(successors)) for s in successors
            ]
    return tabulate(transitions, None, InvalidInputError).model


@given(processes(), st.sampled_from([0, 0.5, 0.95, 1]), st.sampled_from([None, 3]))
def test_any_table_agrees_with_plain_value_iteration(model, discount, horizon):
    description = Description(spaces.Discrete(model.states), spaces.Discrete(model.actions))
    expected = reference.optimal_values(model, discount, horizon or 3000)[model.reachable]
    try:
        solution = solve_model(model, Problem(description, "total", discount, horizon))
    except InvalidInputError:
        assert discount == 1
        assert (reference.optimal_values(model, 1, 6000)[model.reachable] < expected - 10).any()
    else:
        assert solution.values[model.reachable] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,stay,a,1,1\na,go,end,0,1", "a policy can collect rewards"), ("a,stay,a,-1,1", "only pay")],
)
def test_an_unbounded_total_is_refused_before_any_work(rows, cause):
    with pytest.raises(InvalidInputError, match=f"unbounded: from state a .*{cause}"):
        solve_table(HEADER + rows, gamma=1)
    with pytest.raises(InvalidInputError, match="unbounded"):
        train("mdp", {"table": "table.csv"}, objective="total")
    assert not Path("runs").exists()


def test_an_environment_with_no_model_says_so():
    with pytest.raises(NotReadyError, match="no model"):
        solve("robot")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "low,bet,high,1.5,0.25\nlow,bet,low,0,0.75\nhigh,cash,end,8,1",
        "\ufeffMy casino;;\r\n\r\nState;Action;Next State;Reward;Probability\r\n"
        "low;bet;high;1,5;25%\r\n;;;;\r\nLow; bet ;low;0;0,75\r\nhigh;cash;end;8;1\r\n",
        'probability\tnote\tstate\taction\tnext-state\treward\n1/4\t"a\nb"\tlow\tbet\thigh\t1.5\n'
        "3/4\t\tlow\tbet\tlow\t0\n1\t\thigh\tcash\tend\t8",
        'sep=,\nstate,action,next_state,reward,probability,terminal,,\nlow,bet,high,"1,5",.25,,,\n'
        "low,bet,low,0,.75,FALSE,,\nhigh,cash,low,8,1,TRUE,,",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    # V = (1.5 + 8 / 2) / 4 + 3/4 * V / 2
    assert solve_table(text, gamma=0.5).start_value == pytest.approx(2.2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            HEADER + "a,x,b,0,1\nb,x,a,0,0.5\nb,x,b,0,0.4",
            "line 3: .* action x in state b sum to 0.9",
        ),
        (HEADER + "a,x,b,0,1.5", "line 2: probability 1.5 is not from 0 to 1"),
        (HEADER + "a,x,b,lots,1", "line 2: reward 'lots' is not a number"),
        (HEADER + "a,x,b,nan,1", "not a number"),
        (HEADER + 'a,x,b,"1,000",1', "thousands or a decimal"),
        (HEADER + "a,x,b,0,5,1", "more cells than the header"),
        (HEADER + "a,,b,0,1", "action is empty"),
        (HEADER, "no transitions"),
        ("state,action,reward\na,x,0", "it lacks next_state"),
        ("state,action,next_state,reward,prob\na,x,b,0,1", "'prob' be 'probability'"),
    ],
)
def test_a_bad_table_names_its_fault(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        solve_table(text)


def test_a_table_with_many_rewards_and_missing_actions_steps_as_written():
    rows = "".join(f"{s},on,{s + 1},{s / 7},1\n" for s in range(300)) + "0,off,300,-1,1"
    Path("table.csv").write_text(HEADER + rows)
    run = train("mdp", {"table": "table.csv"}, gamma=1, steps=20_000, copies=8, episodes=2)
    assert run.score["mean_return"] == pytest.approx(sum(range(300)) / 7)
    assert world("mdp", **run.options).open(1, False).reset(0, {}).masks.tolist() == [[True, True]]
    assert np.isclose(run.score["gap"], 0)


def test_a_point_among_decimal_commas_is_not_guessed_at():
    table = map_file("state;action;next_state;reward\na;go;b;0,5\nb;go;c;1.200", "t.csv")
    with pytest.raises(InvalidInputError, match=r"line 3: reward '1\.200' could be thousands"):
        world("mdp", table=table)


def test_an_accent_is_the_same_however_it_is_composed():
    table = map_file("state,action,next_state,reward\na,go,caf\u00e9,0\ncafe\u0301,go,end,1")
    assert len(world("mdp", table=table).description.state_names) == 3
