import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from env_service.envs.tabular.alias import alias_table
from stepwire.core.files import File
from stepwire.core.outcome import TERMINATED, TRUNCATED
from stepwire.errors import InvalidInputError, LimitError
from tests import reference
from tests.helpers import map_file, world

UP, DOWN, LEFT, RIGHT = range(4)


def grid(text, **options):
    return world("gridworld", map=map_file(text), **options)


@pytest.mark.parametrize(
    ("layout", "values"),
    [("water", reference.WATER_VALUES), ("4x3", reference.FOUR_BY_THREE_VALUES)],
)
def test_layouts_have_their_published_values(layout, values):
    gridworld = world("gridworld", layout=layout)
    optimum = reference.optimal_values(gridworld.model(), gridworld.description.discount)
    assert optimum == pytest.approx(values, abs=2e-4)


def test_frozenlake_is_gymnasiums_in_our_action_order():
    moves, rewards = reference.dense(world("gridworld", layout="frozenlake8x8").model())
    their_moves, their_rewards = reference.dense(world("gym:FrozenLake8x8-v1").model())
    assert gymnasium.spec("FrozenLake8x8-v1").max_episode_steps == 200
    assert np.allclose(moves, their_moves[:, [3, 1, 0, 2]])
    assert np.allclose(rewards, their_rewards[:, [3, 1, 0, 2]])


def test_the_kernel_draws_moves_as_the_reference_says():
    batch = world("gridworld", start="3,1").open(400_000, False)
    assert (batch.reset(0, {}).observations[0] == 8).all()
    states = batch.step([np.full(400_000, UP, np.uint8)]).observations[0]
    expected = np.zeros(23)
    expected[[3, 7, 9, 8]] = 0.8, 0.05, 0.05, 0.1
    assert np.bincount(states, minlength=23) / 400_000 == pytest.approx(expected, abs=0.003)


@given(st.lists(st.floats(1e-6, 1), min_size=1, max_size=9), st.integers(0, 3))
def test_an_alias_table_holds_exactly_its_distribution(odds, padding):
    chances, width = np.array(odds) / sum(odds), len(odds) + padding
    outcomes = np.arange(len(odds), dtype=np.uint32)
    (buckets,) = alias_table(np.array([0, len(odds)]), chances, outcomes, width)
    first = buckets[:, 0] / 2**32
    held = np.bincount(buckets[:, 1], first, len(odds)) + np.bincount(
        buckets[:, 2], 1 - first, len(odds)
    )
    assert held / width == pytest.approx(chances, abs=1e-8)


def test_an_ended_copy_restarts_at_once_and_reports_where_it_ended():
    batch = grid("S.G", time_limit=2).open(3, False)
    batch.reset(0, {})
    assert batch.step([np.array([RIGHT, RIGHT, UP], np.uint8)]).endings is None
    outcome = batch.step([np.array([RIGHT, UP, UP], np.uint8)])
    assert outcome.observations[0].tolist() == [0, 0, 0]
    assert outcome.endings.observations[0].tolist() == [2, 1, 0]
    assert outcome.endings.reasons.tolist() == [TERMINATED | TRUNCATED, TRUNCATED, TRUNCATED]


def test_random_starts_are_the_states_that_can_be_reached():
    batch = grid("S.G.#.\n.H####", random_starts=True).open(1000, False)
    assert set(batch.reset(0, {}).observations[0]) == {0, 1, 5}


@pytest.mark.parametrize("options", [{}, {"slip": 0.2}, {"step_reward": -50}, {"discount": 0.9}])
def test_a_hole_is_never_the_cheap_way_out(options):
    gridworld = grid("HS" + "W" * 30 + "G", **options)
    moves, rewards = reference.dense(gridworld.model())
    values = reference.optimal_values(gridworld.model(), gridworld.description.discount)
    assert (rewards + moves @ values)[1].argmin() == LEFT


@pytest.mark.parametrize(
    "text",
    [
        "S.#\r\n.WG\r\n",
        "\ufeffs.#\r.wg",
        "\n\nS . #\n\n. W G  \n\n",
        "S;.;#\n.;W;G\n;;\n",
        '"S",".","#"\n".","W","G"',
        "My first maze\n\nS.#\n.WG",
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(text):
    assert grid(text).description.grid == ["S.#", ".WG"]


MOVINGAI = "type octile\nheight 2\nwidth 3\nmap\n.T@\nGS.\n"


def test_a_movingai_map_is_passable_only_where_that_format_says():
    assert grid(MOVINGAI, start="0,0", goal=(2, 1)).description.grid == ["S##", "..G"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("S..\n.G", {}, "map.txt, line 2: the map is ragged"),
        ("S.x\n..G", {}, "line 1: 'X' in cell 3"),
        ("xxxx\nS.G", {}, "line 1: 'X' in cell 1"),
        ("", {}, "empty"),
        ("S#G", {}, "goal is unreachable"),
        ("SHG", {}, "goal is unreachable"),
        ("S.G#S", {}, "unreachable from the start at 4,0"),
        ("..G", {}, "no start"),
        (MOVINGAI, {"start": "0,0"}, "no goal: mark one G, or set goal=X,Y"),
        (MOVINGAI.replace("height 2", "height 5"), {}, "line 2: the map's height is really 2"),
        ("S#G", {"start": "1,0"}, "in a wall"),
        ("S.G", {"goal": "0,1"}, "off the map"),
        ("S.G", {"goal": "0,0"}, "both at 0,0"),
        ("S.G", {"goal": "7"}, "should be X,Y"),
        ("S.G", {"slip": 0.7, "stall": 0.7}, "add up to over 1"),
        ("S.G", {"layout": "maze"}, "not both"),
    ],
)
def test_a_bad_map_names_its_fault(text, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        grid(text, **options)


def test_a_map_that_is_too_large_or_not_text_is_refused():
    with pytest.raises(LimitError, match="at most 4,194,304 cells"):
        grid(("." * 3000 + "\n") * 3000)
    with pytest.raises(InvalidInputError, match="UTF-8"):
        world("gridworld", map=File("map.txt", "S.G".encode("utf-16")))
