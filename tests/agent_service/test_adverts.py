"""Late clicks, drifting tastes, adverts that come and go, and click logs."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import agent_service
import stepwire
from agent_service.evaluation.off_policy import Estimator
from stepwire.errors import InvalidInputError
from tests import reference
from tests.helpers import regret, train, world, write_log
from tests.processes import stepwire as command


def test_a_late_click_names_its_decision_and_comes_after_the_stated_delay():
    envs = stepwire.make_vec("ads", 100, delay=1000, window=20_000)
    users, _ = envs.reset(seed=0)
    chances, credited, delays = [], [], []
    for now in range(1500):
        chances.append(reference.click_chances(users)[:, 3])
        users, rewards, *_, info = envs.step(np.full(100, 3))
        assert not rewards.any()
        if late := info.get("late_rewards"):
            credited += [
                chances[now - ago][copy]
                for ago, copy in zip(late["steps_ago"], late["copy"], strict=True)
            ]
            delays += list(100 * late["steps_ago"])
    envs.close()
    assert np.mean(delays) == pytest.approx(1000, rel=0.05)
    assert len(credited) == pytest.approx(np.sum(chances), rel=0.04)
    # Clicks fall on the users who were likely to click.
    assert np.mean(credited) == pytest.approx(
        np.sum(np.square(chances)) / np.sum(chances), rel=0.04
    )


def test_pending_clicks_are_not_miscounted_in_learning_or_in_a_score():
    usual = {"steps": 200_000, "epsilon": 1, "episodes": 50_000}
    prompt, late = (train("ads", options, **usual) for options in ({}, {"delay": 20_000}))
    assert late.policy.weights[0].mean() == pytest.approx(prompt.policy.weights[0].mean(), rel=0.05)
    assert late.score["mean_return"] == pytest.approx(prompt.score["mean_return"], rel=0.05)


@pytest.mark.slow
def test_a_delay_of_a_thousand_users_costs_under_half_as_much_regret_again():
    prompt, late = (regret(options, steps=200_000) for options in ({}, {"delay": 1000}))
    assert late <= 1.5 * prompt


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"alpha": 0.03, "epsilon": 0.3}, {}, {"algorithm": "ucb"}])
def test_tastes_drift_into_unrelated_ones_and_the_learner_follows(settings):
    ads = world("ads", drift=1000)
    assert np.array_equal(ads.tastes(0), world("ads").tastes(0))
    assert abs(np.corrcoef(ads.tastes(0).ravel(), ads.tastes(1000).ravel())[0, 1]) < 0.2
    run = train("ads", {"drift": 500_000}, steps=1_000_000, sessions=1, **settings)
    now, then = (agent_service.evaluate(run, {"elapsed": t}, episodes=5000) for t in (1_000_000, 0))
    assert now["mean_return"] > 0.3 > 0.1 > then["mean_return"]


@pytest.mark.parametrize("algorithm", ["q-learning", "ucb"])
def test_only_adverts_that_are_running_are_shown(algorithm):
    masks = []

    def watch(_, step):
        assert step.states.masks[np.arange(step.copies), step.actions[0]].all()
        masks.append(step.states.masks[0])

    train("ads", {"lifetime": 2000}, steps=12_000, algorithm=algorithm, callbacks=[watch])
    assert np.mean(masks, axis=0) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("name", "clicks"), [("random_men", 46), ("bts_men", 69)])
def test_the_open_bandit_logs_give_their_published_figures(shared_data, name, clicks):
    run = train("ads-log", {"log": shared_data / "clicks" / f"{name}.csv"}, episodes=None)
    assert run.description.action_space.n == 34
    assert "too small to tell" in run.score["verdict"]
    whole = agent_service.evaluate(run, {"holdout": 1})
    assert (whole["rows"], whole["logged"]["value"]) == (10_000, clicks / 10_000)
    assert "optimistic" in whole["verdict"]
    uniform = whole["estimates"]["uniform"]
    found = [round(uniform[key]["value"], 6) for key in ("inverse_propensity", "self_normalised")]
    assert found == ([0.003009, 0.003189] if name == "bts_men" else [0.0046, 0.0046])


def test_the_estimators_on_numbers_checked_by_hand():
    tally = Estimator()
    tally.add(
        *np.array([[1, 0, 1, 0], [2, 4, 0, 0], [0.5, 0.25, 0.5, 0.5], [0.5, 0.25, 0.1, 0.15]])
    )
    summary = tally.summary()
    assert summary.pop("effective_sample_size") == 36 / 20
    assert [each["value"] for each in summary.values()] == pytest.approx([2 / 4, 2 / 6, 1 / 4])


@pytest.mark.slow
def test_a_policy_is_learned_from_a_log_and_its_intervals_cover_the_truth():
    run = train("ads-log", {"log": write_log("log.parquet", 100_000)}, episodes=None)
    assert run.score["verdict"] == "this policy is better than the logging policy"
    users = np.random.default_rng(1).normal(size=(400_000, 16)).astype(np.float32)
    truth = reference.click_chances(users)[np.arange(len(users)), run.policy.batch(users)].mean()
    assert truth > 0.42  # the best is 0.44, and chance earns 0.09
    covered = dict.fromkeys(["inverse_propensity", "self_normalised", "doubly_robust"], 0)
    for trial in range(200):
        options = {"log": write_log("fresh.parquet", 6000, seed=2 + trial), "holdout": 1}
        estimates = agent_service.evaluate(run, options)["estimates"]["learned"]
        for name in covered:
            covered[name] += (
                estimates[name]["interval"][0] <= truth <= estimates[name]["interval"][1]
            )
    assert all(180 <= count <= 198 for count in covered.values()), covered


LOG = "user,age,action,reward,propensity\n" + "".join(
    f"{'ab'[k % 2]},{20 + k / 4},{'xyz'[k % 3]},{int(k % 5 < 2)},0.25\n" for k in range(60)
)


def learned(text):
    Path("log.csv").write_bytes(text.encode())
    run = train("ads-log", {"log": "log.csv"}, episodes=None)
    return run.policy.weights.tolist(), run.score


@pytest.mark.parametrize(
    "text",
    [
        LOG.upper(),
        "\ufeffClicks, March\r\n\r\n" + LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.replace(",", ";").replace(".", ","),
        LOG.replace(",", "\t"),
        LOG.replace(",", ", ").replace("0.25\na", "0.25\n\n,,,,\na"),
        LOG.replace("action,reward,propensity", "Item ID,Click,Propensity Score"),
    ],
)
def test_a_log_as_people_save_it_reads_the_same(text):
    assert learned(text) == learned(LOG)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("20.25,y,1,0.25", "20.25,y,1,0", "log.csv, line 3: propensity '0' is not above 0"),
        (
            "20.25,y,1,",
            "20.25,y,yes please,",
            "log.csv, line 3: reward 'yes please' is not a number",
        ),
        ("20.25,y,", "20.25,,", "log.csv, line 3: action is empty"),
        ("20.25,y,", "old,y,", "log.csv, line 3: age 'old' is not a plain number"),
        ("20.25,y,", "inf,y,", "log.csv, line 3: age 'inf'"),
        (".25,y,", " 250,y,", " 250' is not a plain number"),
        ("20.25,y,", "20,25,y,", "log.csv, line 3: "),
        (",propensity", ",odds", "it lacks propensity"),
    ],
)
def test_a_broken_log_is_named(old, new, cause):
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        learned(LOG.replace(old, new))


@pytest.mark.slow
def test_the_command_says_plainly_when_a_log_is_too_small():
    pl.read_parquet(write_log("log.parquet", 500)).write_csv("log.csv")
    output = command("train", "ads-log", "--set", "log=log.csv").stdout
    assert "the log is too small to tell" in output and "doubly robust" in output
    assert "holdout" in command("list", "ads-log").stdout
