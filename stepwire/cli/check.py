"""`stepwire check`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from stepwire.cli.flags import JsonFlag, SetFlag
from stepwire.client.remote import RemoteTransport
from stepwire.client.service import Options, Service
from stepwire.conformance.raw_session import BrokenRuleError, EnvUnderTest
from stepwire.conformance.rules import RULES
from stepwire.core.options import parse_options
from stepwire.errors import NotReadyError, StepwireError
from stepwire.net.channels import Channel


class Verdict(NamedTuple):
    """The result of one rule on one environment: passed, failed or skipped."""

    environment: str
    rule: str
    result: str
    cause: str = ""
    fix: str = ""


def check(
    address: Annotated[str, Parameter(name="HOST:PORT")],
    env: str = "",
    /,
    *,
    options: SetFlag = (),
    yes: Annotated[bool, Parameter(show_default=False)] = False,
    as_json: JsonFlag = False,
) -> None:
    """Test a server against the contract. Each failure names the rule and the fix.

    Args:
        env: Default: those that the server's owner added or, with none, the built-in ones.
        yes: Move a real device without asking.
    """
    found = []
    for verdict in verdicts(address, env, parse_options(options), lambda name: yes or _ask(name)):
        found.append(verdict)
        if not as_json:
            print(f"{verdict.result:8}{verdict.environment}: {verdict.rule}", flush=True)
            for label, text in ("cause", verdict.cause), ("fix", verdict.fix):
                print(f"{label:>13}: {text}\n" if text else "", end="")
    if as_json:
        print(json.dumps({"verdicts": [verdict._asdict() for verdict in found]}))
    if failed := sum(verdict.result == "failed" for verdict in found):
        raise BrokenRuleError(f"{failed} of {len(found)} checks failed")


def verdicts(
    address: str, env: str, options: Options, may_move: Callable[[str], bool]
) -> Iterator[Verdict]:
    with closing(RemoteTransport(Channel(address), reconnect_timeout=0)) as transport:
        listings = Service(transport).listings(env)
        own = [each.name for each in listings if not each.built_in]
        built_in = [each.name for each in listings if ":" not in each.name]
        installed = (name for name in built_in if _is_installed(Service(transport), name))
        for name in [env] if env else own or installed:
            yield from _check_rules(EnvUnderTest(transport, name, options), may_move)
        if not (env or listings):
            yield Verdict("", "listing", "failed", "no environment is listed", RULES[1].fix)


def _is_installed(service: Service, name: str) -> bool:
    """False if the environment is listed but its extra is missing, which breaks no rule."""
    try:
        service.listings(name)
    except NotReadyError:
        return False
    return True


def _check_rules(env: EnvUnderTest, may_move: Callable[[str], bool]) -> Iterator[Verdict]:
    may_move = cache(may_move)  # ask once
    for rule in RULES:
        if rule.when and not rule.when(env.description):
            continue
        moves_device = rule.moves and (env.description.device or env.description.exclusive)
        if moves_device and not may_move(env.name):
            yield Verdict(env.name, rule.name, "skipped", "it moves the device; --yes allows it")
            continue
        try:
            with env.cleanup:
                rule.check(env)
        except StepwireError as error:
            yield Verdict(env.name, rule.name, "failed", str(error), rule.fix)
            if rule.name == "description":
                return
        else:
            yield Verdict(env.name, rule.name, "passed")


def _ask(name: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"{name} is a real device. Move it with random actions? [y/N] ", end="", file=sys.stderr)
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")
