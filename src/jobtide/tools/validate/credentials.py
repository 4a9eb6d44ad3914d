"""A trigger's credentials, as far as the files show them."""

from __future__ import annotations

import re
from collections.abc import Coroutine
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.cluster import ObjectKey
from jobtide.api.triggers import TriggerSpec
from jobtide.auth.credentials import AuthError, Credentials
from jobtide.auth.environment import one_variable
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.manifests.placeholders import has_placeholder
from jobtide.tools.validate.inventory import Inventory
from jobtide.tools.validate.pod import container_of, worker_name
from jobtide.triggers.binding import Bound, bind
from jobtide.triggers.catalog import load

T = TypeVar("T")

_UNKNOWN = "the files do not show this value"
# What SOPS and secret injectors leave in a value's place, and template engines in any part of it.
_STAND_IN = re.compile(
    r"\A(ENC\[|vault:|ref\+|op://)|<[^<>]+>|\{\{|#\{|\$[A-Za-z_]|__[A-Z]\w{0,99}__|%[A-Z_]{2}\w*%"
)


class UnknownError(AuthError):
    def __init__(self) -> None:
        super().__init__(_UNKNOWN)


class FileCredentials:
    """What `bind` asks of `Credentials`. It raises UnknownError for what the files leave open."""

    def __init__(self, user: Document, trigger: TriggerSpec, inventory: Inventory) -> None:
        self._user, self._trigger, self._inventory = user, trigger, inventory
        self.document = inventory.authentication(user, trigger.auth) if trigger.auth else None
        self.spec = None if trigger.auth else AuthenticationSpec()
        """Of the authentication object; None if the files have no sound one."""
        if self.document:
            check = Checker()
            spec = check.convert(self.document.manifest.get("spec"), AuthenticationSpec, "")
            self.spec = None if check.errors else spec
        self.origins: dict[str, str] = {}
        """For a parameter or a `…FromEnv` key that was read, words on where its value is."""

    def bind(self) -> Bound:
        """The trigger's type must be installed. No error is about a value that is unknown."""
        kind = load(self._trigger.type).settings_type
        bound = run_sync(bind(kind, self._trigger, cast(Credentials, self)))
        return replace(bound, errors=tuple(p for p in bound.errors if p.message != _UNKNOWN))

    async def parameter(self, name: str) -> str:
        spec = self.spec
        if spec is None or spec.file_path:
            raise UnknownError
        others = replace(spec, secret_target_ref=(), config_map_target_ref=())
        if name in others.parameters():
            raise UnknownError
        for kind, refs in (
            ("Secret", spec.secret_target_ref),
            ("ConfigMap", spec.config_map_target_ref),
        ):
            for ref in (ref for ref in reversed(refs) if ref.parameter == name):
                value = self._value(self.document or self._user, kind, ref.name, ref.key)
                return self._found(name, f"the key {ref.key} of {kind} {ref.name}", value)
        for env in (env for env in reversed(spec.env) if env.parameter == name):
            value = await self._variable(env.name, env.container_name)
            return self._found(name, f"the variable {env.name}", value)
        return ""

    async def env(self, name: str) -> str:
        container = worker_name(self._user.manifest)
        metadata = self._trigger.metadata
        key = next((k for k in metadata if k.endswith("FromEnv") and metadata[k] == name), "")
        # The name is not shown: people put the secret itself there.
        origin = f"the variable that {key} names"
        return self._found(
            key.removesuffix("FromEnv"), origin, await self._variable(name, container)
        )

    async def is_shared(self, name: str) -> bool:
        return bool(self.spec and name in self.spec.parameters())

    def _found(self, name: str, origin: str, value: str | None) -> str:
        if value is None or has_placeholder(value) or _STAND_IN.search(value.strip()):
            raise UnknownError
        self.origins[name] = f"from {origin}" if value.strip() else f"{origin} is empty"
        return value.strip()

    async def _variable(self, name: str, container_name: str) -> str | None:
        async def find(source: ObjectKey, key: str) -> str | None:
            return self._value(self._user, source.kind, source.name, key)

        worker = container_of(self._inventory.pod(self._user), container_name)
        try:
            return await one_variable(name, "", worker, find) if worker else None
        except AuthError:
            # Other checks report a missing key or a malformed container.
            return None

    def _value(self, holder: Document, kind: str, name: str, key: str) -> str | None:
        """None if the object has no such key."""
        values = {data.get(key) for data in self._inventory.data(self._user, holder, kind, name)}
        if len(values) != 1:
            raise UnknownError
        return values.pop()


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never waits. Unlike `asyncio.run`, it works inside a loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("reading the files must not wait")
