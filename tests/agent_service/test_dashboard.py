"""The page, in real Chromium."""

import os
import re
import shutil
import zipfile
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import agent_service
import stepwire
from agent_service import Agent
from tests import motor
from tests.processes import agent_process, serving, wait_until

pytestmark = pytest.mark.slow

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
TOKEN = "a-token-of-ample-length"
SHOTS = os.environ.get("SCREENSHOTS")  # a folder, to look at the page afterwards

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM) as browser,
    ):
        page, faults, hosts = browser.new_page(viewport={"width": 1200, "height": 760}), [], set()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: hosts.add(httpx.URL(it.url.removeprefix("blob:")).host))
        yield page
    assert (faults, hosts) == ([], {"127.0.0.1"})


def shoot(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if SHOTS:
        page.screenshot(path=f"{SHOTS}/{name}.png")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def returns_have_risen(page):
    """Until enough episodes have ended, the curve shows rewards a step, which need not rise."""
    label = page.locator("svg.curve").get_attribute("aria-label")
    ends = re.match(r"Return an episode, from (\S+) to (\S+)", label)
    return ends and float(ends[2].replace(",", "")) > float(ends[1].replace(",", ""))


def test_a_run_is_started_watched_stopped_resumed_and_downloaded(page, address):
    with agent_process("--at", address) as process:
        page.goto(process.page)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        shoot(page, "empty")
        page.get_by_role("link", name="New run").press("Enter")
        page.get_by_label("Environment").select_option("gridworld")
        page.get_by_label("layout").fill("cliff")
        page.get_by_label("slip").fill("2")
        page.get_by_label("Name").fill("first")
        page.get_by_label("steps").fill("1e13")
        page.get_by_label("epsilon").fill("0.1")
        page.get_by_label("copies").fill("1")
        page.get_by_label("copies").press("Enter")
        expect(page.get_by_role("alert").last).to_contain_text("slip=2")
        shoot(page, "form")
        page.get_by_label("slip").fill("")
        button(page, "Start").click()
        expect(page.get_by_role("img", name="The policy's moves")).to_be_visible()
        button(page, "Play").click()
        expect(page.get_by_alt_text("playing an episode")).to_be_visible()
        wait_until(lambda: returns_have_risen(page))
        wait_until(lambda: agent_service.load_policy("data/first")(35) == 1)  # beside the goal
        shoot(page, "run")

        button(page, "Stop").click()
        expect(page.get_by_role("status")).to_have_text("interrupted")
        stopped_at = agent_service.load_run("data/first").steps
        button(page, "Resume").click()
        expect(page.get_by_role("status")).to_have_text("running")
        wait_until(lambda: agent_service.load_run("data/first").steps > stopped_at)
        with page.expect_download() as download:
            button(page, "Download").click()
        zipfile.ZipFile(download.value.path()).extractall("downloaded")
        assert agent_service.load_policy("downloaded")(35) == 1

        process.terminate()
        expect(page.get_by_role("alert")).to_contain_text("not answering")


def test_a_network_shows_its_loss_and_its_values(page, address):
    with agent_process("--at", address) as process, Agent(process.address) as agent:
        agent.start("gym:Pendulum-v1", name="swing", steps=1000, episodes=4)
        page.goto(process.page)
        page.get_by_role("link", name="swing").click()
        expect(page.get_by_role("status")).to_have_text("finished")
        for name in "Loss", "Mean value", "Score of the policy":
            expect(page.get_by_role("img", name=f"{name}, from")).to_be_visible()
        shoot(page, "network")


def test_runs_are_compared_and_shown_on_a_phone_in_the_dark(page, address):
    Path("<b>.txt").write_text("#######\n#.....#\n#.....#\n#..#..#\n#.....#\n#######")
    with agent_process("--at", address) as process, Agent(process.address) as agent:
        agent.start("robot", {"reward": "travel"}, name="room", steps=100_000)
        page.goto(f"{process.page}#/new")
        page.get_by_label("Environment").select_option("robot")
        page.get_by_label("reward", exact=True).fill("travel")
        page.get_by_label("map", exact=True).set_input_files("<b>.txt")
        page.get_by_label("Name").fill("own")
        button(page, "Start").click()
        expect(page.get_by_role("status")).to_have_text("finished")
        page.get_by_text("Options and settings").click()
        expect(page.get_by_text("<b>.txt")).to_be_visible()

        page.emulate_media(color_scheme="dark")
        page.get_by_role("link", name="Stepwire").click()
        for name in "room", "own":
            page.get_by_label(f"Compare {name}").press("Space")
        expect(page.get_by_text("finished")).to_have_count(2)
        shoot(page, "list")
        button(page, "Compare").click()
        expect(page.locator("svg.curve path")).to_have_count(2)
        shoot(page, "compare")
        page.get_by_role("link", name="room").click()
        expect(page.get_by_alt_text("playing an episode")).to_be_visible()
        shoot(page, "robot")
        page.set_viewport_size({"width": 375, "height": 740})
        page.get_by_label("Switch between light and dark").click()
        assert (
            page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(245, 246, 248)"
        )
        page.wait_for_timeout(2200)
        shoot(page, "phone")
        page.on("dialog", lambda dialog: dialog.accept())
        button(page, "Delete").click()
        expect(page.get_by_role("row")).to_have_count(2)
        shoot(page, "phone-list")
        page.goto(f"{process.page}#/run/room")
        expect(page.get_by_text("there is no run 'room'")).to_be_visible()


def test_a_device_is_shown_and_its_button_stops_it(page):
    with serving("<img src>=tests.motor:Motor") as device:
        with agent_process("--at", device.address) as process, Agent(process.address) as agent:
            agent.start("<img src>", {"period": 0.02}, steps=10**6)
            page.goto(process.page)
            card = page.get_by_label("Device <img src>")
            expect(card).to_contain_text("moving")
            button(page, "Stop the device").click()
            expect(card).to_contain_text("at rest")
            assert motor.events()[-1] == "stop" and not card.locator("img").count()
            shoot(page, "device")
            button(page, "Release").click()
            expect(card).to_contain_text("moving")
            process.terminate()
            process.wait()
        with agent_process("--at", device.address) as process:
            assert "resume it yourself" in process.log()


@pytest.mark.soak
def test_a_devices_card_shows_that_its_stop_fails(page):
    with (
        serving("faulty=tests.motor:Faulty") as device,
        agent_process("--at", device.address) as process,
        stepwire.make("faulty", at=device.address, raises=10**6),
    ):
        page.goto(process.page)
        button(page, "Stop the device").click()
        expect(page.get_by_label("Device faulty")).to_contain_text("serial write timed out")


def test_with_a_token_the_page_signs_in_once_by_its_link_or_by_the_token(page):
    with agent_process(env=os.environ | {"STEPWIRE_TOKEN": TOKEN}) as process:
        assert TOKEN not in process.log()
        page.goto(process.page)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        page.evaluate("localStorage.clear()")
        page.goto("about:blank")
        page.goto(process.page)
        page.get_by_label("Token").fill("wrong")
        button(page, "Sign in").click()
        expect(page.get_by_text("not the token")).to_be_visible()
        page.get_by_label("Token").fill(TOKEN)
        button(page, "Sign in").click()
        expect(page.get_by_text("No runs yet")).to_be_visible()


def test_the_page_checks_the_host_the_origin_and_the_token():
    with agent_process(env=os.environ | {"STEPWIRE_TOKEN": TOKEN}) as process:
        base, bearer = process.page.partition("#")[0], {"Authorization": f"Bearer {TOKEN}"}

        def status(method, path, **headers):
            return httpx.request(method, base + path, headers=headers).status_code

        assert [status("GET", path) for path in ("", "api/runs", "metrics", "/api/runs")] == [
            200,
            401,
            401,
            404,
        ]
        assert (
            status("GET", "metrics", **bearer)
            == status("GET", "api/runs", Host="localhost:1", **bearer)
            == 200
        )
        assert status("GET", "api/runs", Host="evil.example", **bearer) == 421
        for origin, expected in ("http://evil.example", 403), ("null", 403), (base[:-1], 404):
            assert status("DELETE", "api/runs/x", Origin=origin, **bearer) == expected
        assert status("GET", "api/runs/..%2Fdata/policy.zip", **bearer) == 404
        assert httpx.post(f"{base}api/sign-in", content=bytes(5000)).status_code == 413
