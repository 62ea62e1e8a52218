"""Runs the real command line."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

STEPWIRE = str(Path(sys.executable).with_name("stepwire"))


def stepwire(*arguments, status=0, **keywords):
    done = subprocess.run(
        [STEPWIRE, *map(str, arguments)], capture_output=True, text=True, **keywords
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def frames_in(output):
    """The frames of every traceback that was printed, as file:function."""
    return [":".join(frame) for frame in re.findall(r'(\w+\.py)", line \d+, in (\S+)', output)]


def stepwire_json(*arguments):
    return json.loads(stepwire(*arguments, "--json").stdout)


@contextmanager
def started(*arguments, **keywords):
    command = [STEPWIRE, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes | keywords) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(*arguments, listen="127.0.0.1:0", command="serve", **keywords):
    with (
        tempfile.NamedTemporaryFile() as log,
        started(command, *arguments, "--listen", listen, stderr=log, **keywords) as process,
    ):
        process.log = Path(log.name).read_text
        wait_until(lambda: "listening on" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        process.address = process.log().partition("listening on ")[2].split()[0]
        yield process


def strike(process, number):
    """Send a signal that kills or freezes. A process runs on for a moment, so wait until it has."""
    process.send_signal(number)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def agent_process(*arguments, listen="127.0.0.1:0", **keywords):
    flags = "--http", "127.0.0.1:0", "--data", "data", *arguments
    with serving(*flags, listen=listen, command="agent", **keywords) as process:
        process.page = process.log().partition("the page is at ")[2].split()[0]
        yield process
