"""Many clients at once, some of them hostile, on a service that this test starts."""

import random
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import numpy as np
import psutil
import pytest

from stepwire.client.service import Service
from stepwire.errors import LimitError
from stepwire.health import is_serving
from stepwire.net.channels import Channel
from tests.processes import serving

CLIENTS = 200


def well_behaved(address, chance, tally):
    with Service.connect(address, reconnect_timeout=0) as service:
        start = time.monotonic()
        try:
            with service.open("gridworld", {}, 100) as session:
                session.reset()
                for _ in range(chance.randrange(30)):
                    session.send([np.zeros(100, np.uint8)])
                    session.get()
                    time.sleep(0.1)
            tally["served"] += 1
        except LimitError:
            tally["refused"] += 1
            tally["slowest refusal"] = max(tally["slowest refusal"], time.monotonic() - start)


def garbled_messages(address, chance, _):
    method = chance.choice(["Session", "DescribeEnvironment", "GetModel", "Operate", "Nothing"])
    with grpc.insecure_channel(address) as channel, suppress(grpc.RpcError):
        call = channel.stream_stream(f"/stepwire.v1.EnvironmentService/{method}")
        list(call(iter([chance.randbytes(chance.choice([3, 300, 300_000]))]), timeout=20))


def garbled_bytes(address, chance, _):
    with (
        socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) as link,
        suppress(OSError),
    ):
        link.sendall(
            chance.choice([b"", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]) + chance.randbytes(2000)
        )
        time.sleep(chance.random())


def silent(address, chance, _):
    """A call of any kind that never sends its request."""
    method = chance.choice(["Session", "ListEnvironments", "Operate"])
    never = threading.Event()
    with grpc.insecure_channel(address) as channel, suppress(grpc.RpcError):
        call = channel.stream_stream(f"/stepwire.v1.EnvironmentService/{method}")
        list(call(iter(never.wait, True), timeout=8))
    never.set()


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [6, pytest.param(600, marks=pytest.mark.soak)])
def test_two_hundred_clients_leave_health_answering_and_memory_flat(seconds):
    done, tally, sizes = threading.Event(), Counter(), []

    def client(number):
        chance = random.Random(number)
        behave = [well_behaved] * 6 + [garbled_messages, garbled_bytes, silent, silent]
        while not done.wait(chance.random() * 2):
            behave[number % 10](process.address, chance, tally)

    with (
        serving() as process,
        closing(Channel(process.address)) as channel,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        well_behaved(process.address, random.Random(0), tally)
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        end = time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                assert is_serving(channel, timeout=5)
                sizes.append(psutil.Process(process.pid).memory_info().rss / 2**20)
                time.sleep(0.25)
        finally:
            done.set()
        for each in clients:
            each.result()
        process.terminate()
        assert process.wait(60) == 0
    print(tally, "MiB:", [round(size) for size in sizes[:: len(sizes) // 10]])
    assert tally["served"] > 20 and tally["refused"] and tally["slowest refusal"] < 5
    assert sizes[-1] < 1.15 * sizes[len(sizes) // 3]
