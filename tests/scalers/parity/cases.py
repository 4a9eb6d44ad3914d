"""The Cases that a harness is compared on."""

import asyncio
import time
from dataclasses import replace

from tests.scalers.harness import Case
from tests.scalers.parity import clouds
from tests.triggers.kit import count


async def usual_cases(harness):
    if not harness.add:
        return
    yield Case("empty")
    await harness.add(5)
    await _settled(harness, 5)
    yield Case("backlog")
    if harness.take:
        await harness.take(2)
        await _settled(harness, 5 if harness.includes_held or harness.counts_held else 3)
        yield Case("held")
    if harness.wrong_password:
        yield Case("refused", parameters=harness.wrong_password, fails=True)
    elif harness.signs_with_token and await _cloud(harness) == "aws":
        yield Case("refused", parameters=clouds.aws_keys("not-the-token"), fails=True)


async def own_cases(harness):
    if harness.add:
        await harness.add(3)
        await _settled(harness, 3)
    async for case in harness.parity_cases():
        yield case


async def _settled(harness, wanted):
    """Some servers count late. If the count stays another, the operators are compared on that."""
    source, deadline = harness.open(), time.monotonic() + 20
    while await count(source) != wanted and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    await source.aclose()


async def _cloud(harness):
    """The cloud whose token the trigger asks for, if any."""
    source = harness.open()
    await count(source)
    await source.aclose()
    return next((cloud for cloud, *_ in harness.signed_in.tokens_asked), None)


async def cloud_login(harness):
    """What makes a real operator sign in as the harness's FakeCredentials do."""
    given, cloud = harness.credentials(), await _cloud(harness)
    identity = getattr(given.get("identity"), "provider", given.get("identity"))
    login = Case("", env=given.get("env", {}), identity=identity)
    if identity or not cloud:
        return login
    if cloud == "azure":
        return replace(login, identity="azure-workload")
    google = {"GoogleApplicationCredentials": clouds.google_key()} if cloud == "gcp" else None
    return replace(login, parameters=google or clouds.aws_keys())


def over(base, case):
    parts = {k: getattr(base, k) | getattr(case, k) for k in ("metadata", "parameters", "env")}
    identity = base.identity if case.identity is None else case.identity
    return replace(case, **parts, identity=identity, before=case.before or base.before)
