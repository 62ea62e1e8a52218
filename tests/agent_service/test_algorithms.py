"""What each algorithm and objective learns, against exact answers and published thresholds."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import agent_service
from agent_service.config import defaults
from agent_service.config.settings import Settings
from agent_service.core.learner import DivergedError
from stepwire.errors import InvalidInputError
from tests import reference
from tests.conftest import ROOT
from tests.helpers import LINEAR, learned_values, regret, table_of, train, wins_on_the_plane, world
from tests.processes import stepwire, stepwire_json
from tests.reference import TAXI

CONTROL = [name for name in LINEAR if name not in ("td", "ucb", "thompson")]
soak = pytest.mark.soak


@pytest.mark.parametrize("algorithm", CONTROL)
def test_each_algorithm_learns_water(algorithm):
    steps = {"steps": 5_000_000} if "lambda" in algorithm else {}
    assert learned_values(train("gridworld", algorithm=algorithm, **steps))[0] > 0.99 * 4.0187


@soak
@pytest.mark.parametrize(
    "algorithm", [name for name in CONTROL if name not in ("dyna-q", "prioritized-sweeping")]
)
def test_each_algorithm_learns_with_tiles_too(algorithm):
    steps = None if algorithm == "replay" else 3_000_000
    assert (
        train("plane", algorithm=algorithm, gamma=0.98, steps=steps, episodes=1000).score[
            "mean_return"
        ]
        > 0.7
    )


@pytest.mark.slow
def test_a_users_algorithm_plugs_in():
    shutil.copy(ROOT / "examples/mellowmax.py", ".")
    score = stepwire_json("train", "gridworld", "--algorithm", "mellowmax:Mellowmax")["score"]
    assert score["exact_value"] > 0.99 * 4.0187


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_the_safe_way():
    def score(algorithm):
        settings = {"algorithm": algorithm, "epsilon": 0.1, "steps": 2_000_000, "episodes": 2}
        return train("gridworld", {"layout": "cliff"}, **settings).score["mean_return"]

    assert score("q-learning") == -13
    assert score("sarsa") in (-15, -17)


@pytest.mark.parametrize(("gamma", "values"), [(0.5, [15.0625, 4.525]), (0.9, [11.2997, 60.981])])
def test_the_marshmallow_choice_flips_with_the_discount(gamma, values):
    policy = train("mdp", gamma=gamma, steps=10_000).policy
    assert policy.weights[0] == pytest.approx(values, abs=2e-4)
    assert policy(0) == (gamma == 0.9)


@pytest.mark.slow
def test_the_queues_learned_gain():
    score = train("mdp", {"name": "queue"}, objective="average", episodes=200).score
    assert score["exact_value"] == pytest.approx(2.7476, rel=0.01)
    assert score["score"] == pytest.approx(2.7476, rel=0.02)


def test_the_average_objective_runs_episodes_end_to_end():
    score = train(
        "gridworld", {"layout": "maze"}, objective="average", steps=2_000_000, episodes=2
    ).score
    assert (score["score"], score["exact_value"]) == pytest.approx((1 / 14, 1 / 14))


def test_a_finite_horizon_policy_depends_on_the_steps_left():
    Path("table.csv").write_text("state,action,next_state,reward\na,earn,a,1\na,sell,end,5")
    run = train("mdp", {"table": "table.csv"}, horizon=4, steps=5000, episodes=2)
    assert [run.policy(0, steps_left=left) for left in (4, 3, 2, 1)] == [0, 0, 0, 1]
    assert (run.score["score"], run.score["exact_value"], run.score["gap"]) == (8, 8, 0)


def test_a_horizon_overrides_the_limit_of_a_gymnasium_environment():
    run = train("gym:FrozenLake-v1", {"is_slippery": False}, horizon=6, steps=20_000, episodes=2)
    assert run.score["mean_return"] == 1
    assert (
        agent_service.solve("gym:FrozenLake-v1", {"is_slippery": False}, horizon=5).start_value == 0
    )


def test_td_predicts_a_deterministic_policy_that_solve_wrote():
    stepwire("solve", "gridworld", "--out", "best")
    run = train("gridworld", policy="best/policy.csv", random_starts=True, steps=20_000_000)
    assert run.policy.weights[:, 0] == pytest.approx(reference.WATER_VALUES, abs=0.1)


@pytest.mark.slow
def test_td_predicts_a_stochastic_policy():
    Path("policy.csv").write_text(
        "State;Take;Wait\n" + "".join(f"{s};25%;0,75\n" for s in range(8))
    )
    run = train("mdp", policy="policy.csv", gamma=0.5, steps=5_000_000)
    exact = 0.25 * 15.0625 + 0.75 * 4.525
    assert (run.policy.weights[0, 0], run.score["exact_value"]) == (
        pytest.approx(exact, abs=0.03),
        pytest.approx(exact),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("state,action\n0,rihgt", "line 2: unknown action 'rihgt'; did you mean 'right'"),
        ("state,action\n23,up", "not a number from 0 to 22"),
        ("state,action\n0,up\n0,down", "also on line 2"),
        ("state,up,down\n0,0.5,0.4", "sum to 1, not 0.9"),
        ("state,action\n0,right", "has no row for state"),
    ],
)
def test_a_bad_policy_names_its_fault(text, cause):
    Path("policy.csv").write_text(text)
    with pytest.raises(InvalidInputError, match=cause):
        train("gridworld", policy="policy.csv")


def test_exported_tables_read_back_and_names_stay_text():
    Path("table.csv").write_text(
        "state,action,next_state,reward\n=1+1,@a,b,1\n=1+1,-b,b,2\nb,@a,end,4"
    )
    run = train("mdp", {"table": "table.csv"}, gamma=0.5, steps=1000)
    stepwire("export", run.path)
    assert (run.path / "q.csv").read_text().splitlines()[:3] == [
        "state,'@a,'-b",
        "'=1+1,3.0,4.0",
        "b,4.0,",
    ]
    assert (run.path / "policy.csv").read_text().splitlines()[:2] == ["state,action", "'=1+1,'-b"]
    assert "exists" in stepwire("export", run.path, status=2).stderr
    again = train(
        "mdp",
        {"table": "table.csv"},
        gamma=0.5,
        steps=1,
        alpha=0.5,
        initial=str(run.path / "q.csv"),
    )
    assert np.array_equal(again.policy.weights, run.policy.weights)


def test_trace_prints_the_textbook_update():
    Path("q.csv").write_text("state,go\na,4.2\nb,0.6")
    Path("table.csv").write_text("state,action,next_state,reward\na,go,b,-0.04\nb,go,end,1")
    flags = "--set table=table.csv --initial q.csv --alpha 0.5 --gamma 1 --steps 2 --trace"
    assert stepwire("train", "mdp", *flags.split()).stdout.splitlines()[:2] == [
        "state a  action go  reward -0.04  next b  max Q(s') 0.6  alpha 0.5  gamma 1"
        "  target 0.56  old 4.2  new 2.38",
        "state b  action go  reward 1  next end (final)  max Q(s') 0  alpha 0.5  gamma 1"
        "  target 1  old 0.6  new 0.8",
    ]


@pytest.mark.parametrize(
    ("name", "settings", "chosen"),
    [
        ("gridworld", {}, "q-learning table"),
        ("gridworld", {"steps": 1000}, "prioritized-sweeping table"),
        ("gridworld", {"steps": 1000, "alpha": 0.1}, "q-learning table"),
        ("gridworld", {"steps": 1000, "epsilon": 0}, "q-learning table"),
        ("robot", {}, "q-lambda table"),
        ("ads", {}, "q-learning linear"),
        (f"gym:{TAXI}", {}, "prioritized-sweeping table"),
        ("gym:CartPole-v1", {}, "replay tiles"),
        ("gym:CartPole-v1", {"algorithm": "dyna-q"}, "dyna-q bins"),
    ],
)
def test_defaults_follow_from_the_spaces_and_the_budget(name, settings, chosen):
    given = Settings(**settings)
    problem = given.problem(world(name).description)
    complete = defaults.complete(given, problem)
    assert f"{complete.algorithm} {complete.features}" == chosen


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("gridworld", {"algorithm": "sarsaa"}, "did you mean 'sarsa'"),
        ("gridworld", {"algorithm": "ucb"}, "problems that last one step"),
        ("gridworld", {"algorithm": "td"}, "give one with --policy"),
        ("gridworld", {"algorithm": "os:getcwd"}, "not a subclass"),
        ("gridworld", {"gamma": -0.1}, "greater than or equal to 0"),
        ("gridworld", {"objective": "total", "gamma": 0.9}, "no discount"),
        ("gridworld", {"objective": "average", "algorithm": "dyna-q"}, "cannot learn the average"),
        ("gridworld", {"temperature": 1, "epsilon": 0.1}, "has no epsilon"),
        ("gym:CliffWalking-v1", {"objective": "finite-horizon"}, "give a horizon"),
        ("plane", {"features": "table"}, "is continuous"),
        ("plane", {"bins": "3,4"}, "3 continuous numbers"),
        ("plane", {"algorithm": "dyna-q", "features": "tiles"}, "use table or bins"),
        ("ads", {"random_starts": True}, "unknown ads option 'random_starts'"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_work(name, settings, cause):
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        train(name, **settings)
    assert not Path("runs").exists()


def test_divergence_stops_the_run_and_keeps_good_weights(address):
    with pytest.raises(DivergedError, match="step size is too large"):
        train("Wide", at=address, features="linear", alpha=0.5, steps=5000, out="run")
    run = agent_service.load_run("run")
    assert run.status == "failed"
    assert run.steps < 5000
    assert np.abs(run.policy.weights).max() < 200


def test_the_default_step_size_suits_large_linear_features(address):
    run = train("Wide", at=address, features="linear", algorithm="q-learning", steps=3000)
    assert run.status == "finished"


def test_a_thousand_real_steps_are_enough_for_water():
    settings = {"algorithm": "prioritized-sweeping", "copies": 1, "steps": 1000}
    values = [learned_values(train("gridworld", seed=seed, **settings))[0] for seed in range(10)]
    assert np.median(values) > 0.95 * 4.0187


@pytest.mark.slow
def test_tiles_reach_the_goal_of_the_plane():
    assert wins_on_the_plane(train("plane").policy) >= 0.95


@pytest.mark.parametrize("algorithm", ["ucb", "thompson"])
def test_bandits_have_little_regret(algorithm):
    assert regret({}, algorithm=algorithm, steps=20_000) < 0.07  # Vowpal Wabbit's is 0.113 here


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "passes"), [(1, 1), pytest.param(10, 8, marks=soak)])
@pytest.mark.parametrize(
    ("name", "steps", "threshold"),
    [("CartPole-v1", 25_000, 475), pytest.param("MountainCar-v0", 60_000, -110, marks=soak)],
)
def test_half_of_deep_rls_budget(name, steps, threshold, seeds, passes):
    runs = [train(f"gym:{name}", steps=steps, episodes=100, seed=seed) for seed in range(seeds)]
    assert max(run.steps for run in runs) == steps
    assert sum(run.score["mean_return"] >= threshold for run in runs) >= passes


@soak
@pytest.mark.parametrize(
    ("name", "threshold"),
    [
        ("CartPole-v0", 195),
        ("CartPole-v1", 475),
        ("MountainCar-v0", -110),
        ("Acrobot-v1", -100),
        ("Blackjack-v1", -0.0431 - 0.02),  # the optimum with an infinite deck and no bonus
    ],
)
def test_gymnasiums_worlds_are_learned_with_no_flags(name, threshold):
    episodes = 100_000 if "Blackjack" in name else 300
    assert train(f"gym:{name}", episodes=episodes).score["mean_return"] >= threshold


@soak
@pytest.mark.parametrize(
    ("name", "threshold"),
    [
        ("FrozenLake-v1", 0.7),
        ("FrozenLake8x8-v1", 0.85),
        ("CliffWalking-v1", None),
        ("CliffWalkingSlippery-v1", None),
        (TAXI, 7.93 - 0.02),
    ],
)
def test_toy_text_is_learned_with_no_flags(name, threshold):
    it = world(f"gym:{name}")
    model, steps = it.model(), it.description.time_limit or 5000
    actions = table_of(train(f"gym:{name}").policy, model.states)
    threshold = threshold or reference.optimal_values(model, 1, steps) @ model.starts - 0.02
    assert reference.values_of(model, actions, 1, steps) @ model.starts >= threshold
