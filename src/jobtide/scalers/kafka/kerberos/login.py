"""The keys of `sasl: gssapi`, and the conversation with a broker."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from jobtide.auth.credentials import AuthError
from jobtide.net import Address, NetError
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.dsn import DsnError
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.kafka.kerberos import profile
from jobtide.triggers import A, Context, Key, Problem, Settings, TriggerError

Exchange = Callable[[bytes], Awaitable[bytes]]

KERBEROS_KEYS = ("realm", "kerberosConfig", "keytab", "kerberosServiceName", "kerberosDisableFAST")
_INITIATOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("initiator.py")))
# Each process takes about 4 MiB of its own.
_AT_ONCE_IN_A_NAMESPACE = 3
# A ticket with an Active Directory user's groups can have 64 kB.
_LONGEST_LINE = 2**18
# The library's codes are those of RFC 4120 and then its own, counted from here.
_FIRST_CODE = -1765328384
_KDC_IS_DOWN = 156
_WRONG_SECRET = "the KDC refuses the password or the keytab"
_CAUSES = {
    6: "the KDC does not know the user; check username and realm",
    7: "the KDC does not know the broker; check kerberosServiceName and the broker's host name",
    14: "the KDC offers none of these encryption types; check kerberosConfig and the keytab",
    18: "the user is locked or disabled",
    23: "the password has expired",
    24: _WRONG_SECRET,
    31: _WRONG_SECRET,
    37: "the clocks of the operator and the KDC differ too much",
    141: "the keytab has no key of this user; check username, realm and keytab",
    154: "kerberosConfig names no KDC that may be used for the broker's realm",
    _KDC_IS_DOWN: "no KDC answers",
}


class KerberosSettings(Settings, frozen=True, kw_only=True):
    realm: Annotated[str, Key("For gssapi: the user's realm.", A)] = ""
    kerberos_config: Annotated[str, Key("For gssapi: a krb5.conf that names the KDCs.", A)] = ""
    keytab: Annotated[str, Key("For gssapi: the user's keys, if no password.", A, secret=True)] = ""
    kerberos_service_name: Annotated[str, Key("For gssapi: the brokers' service.", A)] = "kafka"
    disable_fast: Annotated[
        bool, Key("Has no effect: FAST is never required.", A, name="kerberosDisableFAST")
    ] = False

    def faults(self, password: str) -> Iterator[Problem]:
        """The `problems`, if sasl is gssapi."""
        if bool(password) == bool(self.keytab):
            yield Problem("password|keytab", "sasl is gssapi; give either password or keytab")
        if not re.fullmatch(profile.NAME, self.realm, re.ASCII):
            yield Problem("realm", "sasl is gssapi; give a realm such as EXAMPLE.COM")
        try:
            if not any(self.hosts()):
                fix = "give a krb5.conf with a line `kdc = host` for the realm, under [realms]"
                yield Problem("kerberosConfig|realm", f"sasl is gssapi; {fix}")
        except DsnError as error:
            yield Problem("kerberosConfig", str(error))

    def hosts(self) -> Iterator[str]:
        kdcs = profile.parse(self.kerberos_config).kdcs
        return (kdc.host for realm, kdc in kdcs if realm == self.realm)


async def sign_in(
    settings: KerberosSettings,
    context: Context,
    user: str,
    password: str,
    broker: str,
    exchange: Exchange,
) -> None:
    given = profile.parse(settings.kerberos_config)
    login = {
        "profile": given.text(settings.realm, await _addresses(given, settings.realm, context)),
        "principal": user if "@" in user else f"{user}@{settings.realm}",
        "password": password,
        "keytab": settings.keytab.encode(errors="surrogateescape").hex(),
        "service": f"{settings.kerberos_service_name}@{broker}",
    }
    key = (sign_in, context.owner.namespace)
    turns = await shared_state(context, key, lambda: asyncio.Semaphore(_AT_ONCE_IN_A_NAMESPACE))
    async with turns:
        await _converse(msgspec.json.encode(login), exchange)


async def _addresses(
    given: profile.Profile, realm: str, context: Context
) -> list[tuple[str, Address]]:
    """Of the KDCs that may be used. Raises if none of them is the realm's."""
    refusals: list[Exception] = []

    async def allowed(name: str, kdc: Address) -> list[tuple[str, Address]]:
        try:
            return [(name, Address(ip, kdc.port)) for ip in await context.addresses(*kdc)]
        except (AuthError, NetError) as error:
            refusals.extend([error] if name == realm else [])
            return []

    found = [each for some in await gather(allowed(*kdc) for kdc in given.kdcs) for each in some]
    if not any(name == realm for name, _ in found):
        raise refusals[0]
    return found


async def _converse(login: bytes, exchange: Exchange) -> None:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *_INITIATOR,
        stdin=pipe,
        stdout=pipe,
        stderr=asyncio.subprocess.DEVNULL,
        env={"LD_LIBRARY_PATH": os.getenv("LD_LIBRARY_PATH", "")},
        limit=_LONGEST_LINE,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(login + b"\n")
        while re.fullmatch(rb"[0-9a-f]*\n", line := await process.stdout.readline()):
            answer = await exchange(bytes.fromhex(line.decode()))
            process.stdin.write(answer.hex().encode() + b"\n")
        if line != b"done\n":
            raise _failure(line.decode().removeprefix("failed").strip())
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _failure(code: str) -> TriggerError:
    if not code:
        return TriggerError("Kerberos: the library's process ended with no answer")
    if code == "library":
        fix = "install it on Linux, as with apt-get install libgssapi-krb5-2"
        return TriggerError(f"Kerberos needs MIT's library; {fix}", setup=True)
    number = int(code) - _FIRST_CODE
    cause = _CAUSES.get(number, f"the library's error {code}")
    return TriggerError(f"Kerberos: {cause}", setup=number != _KDC_IS_DOWN)
