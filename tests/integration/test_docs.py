"""The manual's commands run, its links lead somewhere, and its reference is fresh."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.containers import ROOT
from tests.processes import free_address

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = "README.md", "connect.md"
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
IN_THE_BACKGROUND = r"""rm -f log; \1 > /dev/null 2> log &
until grep -qsE "listening|dialling" log; do kill -0 $!; sleep 0.1; done"""


def script_of(text):
    """A Python block that starts with a file's name is that file. Services are waited for."""
    for port in set(re.findall(r":(500\d\d|8080)\b", text)):
        text = text.replace(f":{port}", f":{free_address().split(':')[1]}")
    yield "set -e"
    for language, code in BLOCK.findall(text):
        if language == "python":
            name = re.match(r"# (\w+\.py)\n", code)
            yield f"{f'cat > {name[1]}' if name else 'python -'} <<'BLOCK'\n{code}BLOCK"
        else:
            yield re.sub(r"^(.*) &$", IN_THE_BACKGROUND, code, flags=re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in QUICK else pytest.mark.soak)
        for page in PAGES
        if BLOCK.search(page.read_text())
    ],
)
def test_the_commands_run(page):
    shutil.copy(ROOT / "examples" / "thermostat.py", ".")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = "\n".join(script_of(page.read_text()))
    with Path("output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-xc", script],
            env=variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(300) == 0, Path("output").read_text()[-3000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")([^)"]+)', page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], link


def test_the_reference_is_fresh():
    generated = subprocess.check_output([sys.executable, ROOT / "docs" / "reference.py"], text=True)
    assert generated == (ROOT / "docs" / "reference.md").read_text(), "run `make reference`"
