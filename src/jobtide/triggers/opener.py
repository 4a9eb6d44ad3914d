"""Open a trigger, read it, and get a Reading or a TriggerError."""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from msgspec.structs import replace

from jobtide.api.cluster import Cluster, ClusterError
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.triggers import Owner, TriggerSpec
from jobtide.auth.credentials import AuthError, Credentials
from jobtide.manifests.problems import Problem, SpecError
from jobtide.net import NetError, StatusError
from jobtide.net.errors import cause_of
from jobtide.runtime.cache import Cache
from jobtide.runtime.redaction import printable, redact
from jobtide.triggers.base import Confirming, Trigger
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import find, import_libraries
from jobtide.triggers.context import Context
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.holders import bounded
from jobtide.triggers.pool import NamespaceResources, Shared, close_quietly
from jobtide.triggers.reading import Reading
from jobtide.triggers.usage import Usage, with_defaults

Callback = Callable[[], None]

_LONGEST_MESSAGE = 600
# Credentials may take a log-in and several look-ups in an external store.
_BIND_S = 30.0
_NAMES_ENDPOINT = re.compile(r"\S+:\d+: ")
_TO_DASHES = str.maketrans(dict.fromkeys("/.:%()", "-"))


class Opener:
    """Owns what triggers share. One per process."""

    def __init__(self, cluster: Cluster, policy: Policy, *, local: bool = False) -> None:
        self._pool: Cache[Shared] = Cache()
        self._namespaces: Cache[NamespaceResources] = Cache()
        self._new_resources = partial(NamespaceResources, cluster, policy, self._pool)
        self._local = local
        self._imported: set[type[Trigger[Any]]] = set()
        self._importing = asyncio.Lock()

    def open(
        self,
        owner: Owner,
        spec: TriggerSpec,
        usage: Usage,
        credentials: Callable[[Callback], Credentials],
        *,
        signal: Callback | None,
        changed: Callback,
    ) -> OpenTrigger:
        """Does nothing yet: whatever is wrong comes out of the first read.

        `signal` is called when the backlog may have changed, `changed` when the credentials have.
        """
        return OpenTrigger(self, owner.ref, spec, usage, credentials, signal, changed)

    async def aclose(self) -> None:
        await asyncio.gather(*(trigger.aclose() for trigger in self._namespaces.holders()))
        await asyncio.gather(self._pool.wait_closed(), self._namespaces.wait_closed())

    async def _load(self, spec: TriggerSpec) -> type[Trigger[Any]]:
        kind = find(spec, local=self._local)
        if kind.libraries and kind not in self._imported:
            async with self._importing:
                await asyncio.to_thread(import_libraries, kind, spec)
            self._imported.add(kind)
        return kind


class OpenTrigger:
    """One trigger of one object. Its attributes are filled in by the first read."""

    __slots__ = (
        *("_changed", "_context", "_credentials", "_has_read", "_hints", "_lock"),
        *("_new_credentials", "_opener", "_outdated", "_owner", "_replaced", "_resources"),
        *("_secrets", "_signal", "_spec", "_started", "_taken", "_trigger", "_usage", "endpoint"),
        *("metric_name", "min_interval_s", "scaler_name", "warnings"),
    )

    def __init__(
        self,
        opener: Opener,
        owner: Ref,
        spec: TriggerSpec,
        usage: Usage,
        credentials: Callable[[Callback], Credentials],
        signal: Callback | None,
        changed: Callback,
    ) -> None:
        self._opener = opener
        self._owner, self._spec, self._usage = owner, spec, usage
        self._new_credentials = credentials
        self._signal = signal
        self._changed = changed
        self._credentials: Credentials | None = None
        self._resources = opener._namespaces.hold(owner.namespace, self, opener._new_resources)
        self._outdated = False
        self._secrets: tuple[str, ...] = ()
        self._context: Context | None = None
        self._replaced: tuple[Context | Credentials, ...] = ()
        """Held until their successors exist, so that connections and tokens carry over."""
        self._trigger: Trigger[Any] | None = None
        self._started = self._has_read = False
        self._lock = asyncio.Lock()
        self._taken, self._hints = _Counter(), _Counter()
        self.min_interval_s = 1.0
        self.endpoint = ""
        self.metric_name = f"s{spec.index}-{spec.type}"
        self.scaler_name = spec.name or spec.type
        self.warnings: tuple[Problem, ...] = ()

    @property
    def signals(self) -> bool:
        """Whether wake-ups are live."""
        return bool(self._signal and self._trigger and self._trigger.signals)

    @property
    def wakeup(self) -> str:
        return self._trigger.wakeup if self._signal and self._trigger else "polling only"

    @property
    def confirming(self) -> Confirming | None:
        """The trigger, while it can confirm its last reading."""
        trigger = self._trigger if self._started and not self._outdated else None
        return trigger if isinstance(trigger, Confirming) and trigger.can_confirm else None

    async def read(self) -> Reading:
        """Raises only TriggerError, and always has a deadline."""
        async with self._lock:
            if self not in self._resources.holders:
                raise TriggerError("the trigger is closed")
            if self._started and not self._outdated:
                return await self._read()
            await self._stop(failed=False)
            if self._context:
                self._replaced, self._context = (*self._replaced, self._context), None
            try:
                return await self._read()
            finally:
                await self._close_replaced()

    async def aclose(self) -> None:
        """Waits for a read in progress, so cancel that first."""
        async with self._lock:
            await self._stop(failed=False)
            await self._close_replaced()
            if self._context:
                await self._context._close(failed=False)
            if self._credentials:
                await close_quietly(self._credentials.aclose)
            self._context, self._credentials, self._secrets = None, None, ()
            if self in self._resources.holders:
                await self._opener._namespaces.release(self, self._resources)

    async def _read(self) -> Reading:
        deadline_s, timeout = _BIND_S, None
        try:
            if (trigger := self._trigger) is None:
                async with (timeout := asyncio.timeout(deadline_s)):
                    trigger = await self._build()
            deadline_s = trigger.deadline_s
            if not self._started:
                async with (timeout := asyncio.timeout(deadline_s)):
                    await trigger.start()
                self._started = True
                self.endpoint = trigger.endpoint
            async with (timeout := asyncio.timeout(deadline_s)):
                with self._resources.http.budget.account():
                    reading = await trigger.read()
            self.endpoint, self.min_interval_s = trigger.endpoint, trigger.min_interval_s
            self._has_read = True
            self._name_metric(trigger)
            return self._checked(reading)
        except asyncio.CancelledError:
            # A connection that was left in the middle of a reply cannot be trusted.
            self._started = False
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # Some libraries cancel their callers' futures when a connection closes.
            failure = self._failure(ConnectionError())
        except Exception as error:
            if timeout and timeout.expired():
                late = "no answer" if self._trigger else "the credentials did not arrive"
                failure = self._failure(TriggerError(f"{late} within {deadline_s:g} s"))
            else:
                failure = self._failure(error)
        await self._stop(failed=True)
        raise failure from None

    async def _build(self) -> Trigger[Any]:
        spec = self._spec
        kind = await self._opener._load(spec)
        self.scaler_name = spec.name or kind.scaler_name or spec.type
        if self._credentials and not self._outdated:
            # It is built again because it failed, and stale credentials may be why.
            await self._credentials.refresh()
        if self._credentials is None or self._outdated:
            self._outdated = False
            if self._credentials:
                self._replaced += (self._credentials,)
            self._credentials = self._new_credentials(self._on_change)
        spec = with_defaults(kind.settings_type, spec, self._usage.counts_held)
        bound = await bind(kind.settings_type, spec, self._credentials)
        if self._credentials.expect_hosts(bound.hosts, bound.shared_hosts, pinned=bound.pinned):
            bound = await bind(kind.settings_type, spec, self._credentials)
        self._secrets, self.warnings = bound.secrets, bound.warnings
        if bound.errors:
            raise SpecError(bound.errors)
        if review := self._usage.review:
            self.warnings += tuple(review(bound.settings, spec))
        # Such a trigger counts takes only while it follows every change.
        follows = self._usage.counts_takes and bound.settings.evidence_kind() == "tracked"
        signal = self._signal or ((lambda: None) if follows else None)
        self._context = Context(
            self._resources, self._owner, spec, self._credentials, signal, self._usage.spares
        )
        self._trigger = trigger = kind(bound.settings, self._context)
        self.endpoint, self.min_interval_s = trigger.endpoint, trigger.min_interval_s
        # A name that the server gave outlasts a failure.
        if not self._has_read:
            self._name_metric(trigger)
        return trigger

    def _name_metric(self, trigger: Trigger[Any]) -> None:
        self.metric_name = f"s{self._spec.index}-{trigger.metric.translate(_TO_DASHES)}"

    def _on_change(self) -> None:
        self._outdated = True
        self._changed()

    async def _stop(self, *, failed: bool) -> None:
        trigger, self._trigger, self._started = self._trigger, None, False
        if trigger:
            await close_quietly(trigger.aclose)
            await trigger.context._close(failed=failed)

    async def _close_replaced(self) -> None:
        """If this is cancelled, the next call closes what is left."""
        while self._replaced:
            if isinstance(old := self._replaced[0], Context):
                await old._close(failed=False)
            else:
                await close_quietly(old.aclose)
            self._replaced = self._replaced[1:]

    def _failure(self, error: Exception) -> TriggerError:
        if isinstance(error, AuthError | SpecError):
            text, setup = str(error), True
        elif isinstance(error, NetError | ClusterError):
            text, setup = str(error), isinstance(error, StatusError) and error.status == 401
        else:
            told = error if isinstance(error, TriggerError) else self._explain(error)
            text, setup = str(told), told.setup
            if told.key:
                text = f"{self._spec.field}.metadata.{told.key}: {text}"
            elif self.endpoint and not _NAMES_ENDPOINT.match(text):
                text = f"{self.endpoint}: {text}"
        refused = isinstance(error, StatusError) and error.status in (401, 403)
        if refused and self._credentials and (advice := self._credentials.advice()):
            text += f"; {advice}"
        return TriggerError(self._fit_to_show(text), setup=setup)

    def _fit_to_show(self, text: str) -> str:
        secrets = (*self._secrets, *(self._credentials.secrets() if self._credentials else ()))
        # A host or a port may have come from a Secret, but it is no secret.
        text = redact(text, (secret for secret in secrets if secret not in self.endpoint))
        return printable(text, _LONGEST_MESSAGE)

    def _explain(self, error: Exception) -> TriggerError:
        try:
            told = self._trigger.explain(error) if self._trigger else None
        except Exception:  # Another package's trigger can fail in any way.
            told = None
        return told or TriggerError(cause_of(error))

    def _checked(self, reading: Reading) -> Reading:
        if not math.isfinite(reading.count):
            raise TriggerError("the count is not a finite number")
        if not 0 < reading.target < math.inf:
            raise TriggerError("the target is not a number above 0")
        if not math.isfinite((reading.taken or 0) + (reading.hints or 0)):
            raise TriggerError("taken or hints is not a finite number")
        if (holders := reading.holders) is not None:
            if not (isinstance(holders, Set) and all(isinstance(name, str) for name in holders)):
                raise TriggerError("holders is not a set of names")
            holders = bounded(holders)
        return replace(
            reading,
            taken=self._taken.follow(reading.taken),
            hints=self._hints.follow(reading.hints),
            holders=holders,
            checkpoint=self._checkpoint(reading),
            blind_spot=reading.blind_spot and self._fit_to_show(reading.blind_spot),
        )

    def _checkpoint(self, reading: Reading) -> str | None:
        """After an edit, another queue may give the same text."""
        queue = f"{self.endpoint} {self.metric_name}"
        return f"{queue} {reading.checkpoint}" if reading.checkpoint else None


class _Counter:
    """Never falls, though a trigger's own starts again when it is rebuilt or its server is."""

    __slots__ = ("_before", "_total")

    def __init__(self) -> None:
        self._total = self._before = 0.0

    def follow(self, value: float | None) -> float | None:
        if value is None:
            return None
        self._before = max(self._before, self._total - value)
        self._total = value + self._before
        return self._total
