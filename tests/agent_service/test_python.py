"""What a script or a notebook gets beside the run itself: progress, curves and callbacks."""

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

import agent_service
from tests.containers import ROOT
from tests.helpers import train
from tests.processes import stepwire


def test_progress_goes_to_standard_error_unless_it_is_turned_off(capfd):
    train("gridworld", steps=1000, progress=True)
    assert capfd.readouterr() == (
        "",
        "prioritized-sweeping on table features, discount 0.9: 1k steps with 1 copy\n",
    )
    train("gridworld", steps=1000)
    assert capfd.readouterr() == ("", "")


def test_a_callback_sees_each_step_and_can_stop_the_run():
    rewards = []

    def watch(trainer, step):
        rewards.extend(step.rewards)
        if trainer.curve.steps == 300:
            trainer.stop.set()

    run = train("gridworld", steps=1000, copies=1, callbacks=[watch], episodes=5)
    assert (run.status, run.steps, len(rewards)) == ("interrupted", 300, 300)
    assert run.score["episodes"] == 5
    steps = np.diff(run.curve.steps, prepend=0)
    assert run.curve.mean_reward @ steps == pytest.approx(sum(rewards))


def test_the_plot_is_of_the_curve():
    run = train("gridworld", steps=20_000)
    ended = np.isfinite(run.curve.mean_return)
    x, y = run.plot().lines[0].get_data()
    assert np.array_equal(x, run.curve.steps[ended])
    assert np.array_equal(y, run.curve.mean_return[ended])


@pytest.mark.slow
def test_tensorboard_reads_the_curve(tmp_path):
    stepwire("train", "gridworld", "--steps", 100, "--out", "run", "--tensorboard", "logs")
    (file,) = (tmp_path / "logs").iterdir()
    read = {
        event.step: value.tensor.float_val
        for event in EventFileLoader(str(file)).Load()
        for value in event.summary.value
        if value.tag == "exploring/mean_reward"
    }
    curve = agent_service.load_run("run").curve
    assert [read[steps][0] for steps in curve.steps] == pytest.approx(curve.mean_reward)


@pytest.mark.slow
def test_the_notebook_trains_plots_and_plays_in_under_twenty_lines():
    notebook = NotebookClient(nbformat.read(ROOT / "examples" / "parking.ipynb", 4)).execute()
    _, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    training, plotting, playing = (cell.outputs for cell in cells)
    assert sum(len(cell.source.splitlines()) for cell in cells) < 20
    assert training[0].text.startswith("sac")
    learned, random = eval(training[-1].data["text/plain"])
    assert learned > -3.5 and random < -15
    assert "image/png" in plotting[0].data
    assert abs(float(playing[0].text.split()[-1])) < 0.05
