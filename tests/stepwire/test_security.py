"""TLS, client certificates and the token. Every server here is on this machine."""

import os
import stat
import threading
from pathlib import Path

import grpc
import pytest
import trustme

from env_service import Server
from env_service.runtime.service import Service as Environments
from env_service.transport.dial_out import Dialer
from stepwire.client.service import Service
from stepwire.core import limits
from stepwire.errors import InvalidInputError, LimitError, RefusedError, UnreachableError
from stepwire.health import is_serving
from stepwire.net.channels import Channel
from stepwire.net.security import Security
from tests import custom
from tests.helpers import train
from tests.processes import free_address, serving, started, stepwire
from tests.proxy import Proxy

TOKEN = "a-token-of-ample-length"


def identity(authority, name):
    issued = authority.issue_cert("127.0.0.1", "localhost")
    issued.cert_chain_pems[0].write_to_path(f"{name}.crt")
    issued.private_key_pem.write_to_path(f"{name}.key")
    return {"tls_cert": f"{name}.crt", "tls_key": f"{name}.key"}


@pytest.fixture
def authority():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.crt")
    return authority


def names(address, **security):
    with Service.connect(address, security=Security(**security)) as service:
        return [each.name for each in service.listings()]


def test_a_token_guards_every_call_but_health():
    with Server(listen="127.0.0.1:0", security=Security(token=TOKEN)) as server:
        assert "gridworld" in names(server.address, token=TOKEN)
        assert is_serving(Channel(server.address))
        with pytest.raises(RefusedError, match="needs a token"):
            names(server.address)
        with Service.connect(server.address, security=Security(token=TOKEN[::-1])) as service:
            with pytest.raises(RefusedError, match="token is wrong"):
                service.open("gridworld", {}, 1)
            with pytest.raises(RefusedError, match="token is wrong"):
                service.operate("gridworld", "stopped")
        with (
            grpc.insecure_channel(server.address) as channel,
            pytest.raises(grpc.RpcError) as caught,
        ):
            next(channel.stream_stream("/dm_env_rpc.v1.Environment/Process")(iter([b""])))
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_calls_that_never_send_their_request_leave_health_answering():
    never = threading.Event()
    with Server(listen="127.0.0.1:0", max_sessions=1) as server:
        channel = Channel(server.address)
        method = channel.grpc.stream_stream("/stepwire.v1.EnvironmentService/ListEnvironments")
        calls = [method(iter(never.wait, True)) for _ in range(100)]
        try:
            assert is_serving(channel, timeout=20)
            assert not any(call.done() for call in calls)
        finally:
            channel.close()
            never.set()


def test_tls_hides_the_token_and_needs_the_right_authority(authority):
    security = Security(token=TOKEN, **identity(authority, "server"))
    trustme.CA().cert_pem.write_to_path("other.crt")
    with Server(listen="127.0.0.1:0", security=security) as server, Proxy(server.address) as proxy:
        assert "gridworld" in names(proxy.address, token=TOKEN, tls_ca="ca.crt")
        assert proxy.traffic and b"gridworld" not in proxy.traffic
        for wrong in {}, {"tls_ca": "other.crt"}, {"tls_ca": "system"}:
            with pytest.raises(UnreachableError):
                names(server.address, token=TOKEN, **wrong)


def test_mutual_tls_admits_only_clients_with_a_certificate(authority):
    security = Security(tls_client_ca="ca.crt", **identity(authority, "server"))
    with Server(listen="127.0.0.1:0", security=security) as server:
        assert names(server.address, tls_ca="ca.crt", **identity(authority, "client"))
        for wrong in {}, identity(trustme.CA(), "stranger"):
            with pytest.raises(UnreachableError):
                names(server.address, tls_ca="ca.crt", **wrong)


@pytest.mark.slow
def test_the_commands_read_the_environment_and_never_print_the_token(authority):
    own = Security(token_file="token", **identity(authority, "server")).variables()
    with serving(env=os.environ | own) as service:
        token = Path("token").read_text().strip()
        assert stat.S_IMODE(Path("token").stat().st_mode) == 0o600
        client = os.environ | Security(token=token, tls_ca="ca.crt").variables()
        done = stepwire("train", "gridworld", "--steps", 2000, "--at", service.address, env=client)
        saved = "".join(path.read_text() for path in Path("runs").glob("*/*.json"))
        assert token not in done.stdout + done.stderr + service.log() + saved
    assert token not in repr(Security(token=token))


@pytest.mark.parametrize(
    ("security", "cause"),
    [
        ({}, "anyone could use"),
        ({"trusted_hosts": "0.0.0.0"}, "anyone could use"),
        ({"token": TOKEN}, "in clear"),
        ({"token": "short"}, "16 to 1,000"),
        ({"tls_client_ca": "ca.crt"}, "need TLS"),
    ],
)
def test_listening_beyond_loopback_is_refused_unless_it_is_safe(security, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Security(**security).for_listening("0.0.0.0")


def test_a_wrong_certificate_file_is_named(authority):
    files = identity(authority, "one") | {"tls_key": identity(authority, "two")["tls_key"]}
    with pytest.raises(InvalidInputError, match=r"one\.crt and two\.key"):
        Server(listen="127.0.0.1:0", security=Security(**files))


def test_a_token_is_held_back_from_an_open_network():
    security = Security(token=TOKEN, trusted_hosts="environment")
    assert security.metadata("robot.example") == ()
    assert security.metadata("environment") == security.metadata("[::1]") != ()
    assert Security(token=TOKEN, tls_ca="system").metadata("robot.example")
    with pytest.raises(InvalidInputError, match="anyone could answer"):
        Dialer(Environments({}), "learner.example:1", security)


@pytest.mark.slow
def test_a_device_that_dials_in_needs_the_token(authority):
    address, own = free_address(), Security(token=TOKEN, **identity(authority, "learner"))
    wrong, right = (Security(token=t, tls_ca="ca.crt").variables() for t in (TOKEN[::-1], TOKEN))
    with started("serve", "--dial", address, env=os.environ | wrong) as stranger:

        def wait_for_the_refusal(*_):
            assert stranger.wait(60) == 1

        with started("serve", "--dial", address, env=os.environ | right):
            train(
                "mdp",
                await_device=address,
                security=own,
                steps=50,
                callbacks=[wait_for_the_refusal],
            )
        assert "the token is wrong" in stranger.stderr.read()


def test_a_session_that_needs_too_much_memory_is_refused(monkeypatch, stepwire_serve):
    def heavy():
        env = custom.Counter()
        env.ballast = bytearray(b"x") * (40 << 20)
        return env

    monkeypatch.setattr(limits, "SESSION_BYTES", 200 << 20)
    with Service.connect(stepwire_serve({"heavy": heavy})) as service:
        with pytest.raises(LimitError, match="limit for a session"):
            service.open("heavy", {}, 4096)
        service.open("heavy", {}, 2).close()
