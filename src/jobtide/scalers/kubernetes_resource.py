"""A number in a ConfigMap or a Secret of the owner's namespace."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Annotated, Literal

from jobtide.api.quantities import parse_quantity
from jobtide.auth.objects import DataKind, check_access, data_of, object_key, required
from jobtide.scalers.common.formats import extractor, finite
from jobtide.triggers import (
    Activation,
    Key,
    Problem,
    Reading,
    Settings,
    Target,
    Trigger,
    TriggerError,
)


class ResourceSettings(Settings, frozen=True, kw_only=True):
    resource_kind: Annotated[DataKind, Key("The object's kind.")]
    resource_name: Annotated[str, Key("Its name.")]
    key: Annotated[str, Key("The key in its data.")]
    target_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_target_value: Activation = 0
    format: Annotated[Literal["number", "json", "yaml"], Key("What the key holds.")] = "number"
    value_location: Annotated[str, Key("For json, a GJSON path; for yaml, a.b.c.")] = ""
    value_type: Annotated[
        Literal["float64", "int64", "quantity"],
        Key("With int64, a fraction is cut off. Each also takes a quantity, such as 2Gi."),
    ] = "float64"

    def problems(self) -> Iterator[Problem]:
        if (self.format == "number") == bool(self.value_location):
            yield Problem("valueLocation", "give it if format is json or yaml, and only then")
        try:
            self.extractor()
        except ValueError as error:
            yield Problem("valueLocation", str(error))

    def extractor(self) -> Callable[[bytes], float]:
        return _bare if self.format == "number" else extractor(self.format, self.value_location)


def _bare(text: bytes) -> float:
    try:
        return finite(parse_quantity(text.decode().strip()))
    except ValueError:
        raise TriggerError("the reply is no number, and no quantity such as 500m") from None


class KubernetesResource(Trigger[ResourceSettings]):
    settings_type = ResourceSettings
    scaler_name = "kubernetesResourceScaler"
    # Each read asks the API server.
    min_interval_s = 1.0
    signals = True
    wakeup = "a watch"

    @property
    def metric(self) -> str:
        settings = self.settings
        return f"{settings.resource_kind.lower()}-{settings.resource_name}-{settings.key}"

    async def start(self) -> None:
        settings, context = self.settings, self.context
        self._source = object_key(
            settings.resource_kind, context.owner.namespace, settings.resource_name
        )
        check_access(context.policy, self._source)
        self._extract = settings.extractor()
        if context.signal:
            unsubscribe = context.cluster.on_change(self._source, context.signal)

            async def close() -> None:
                unsubscribe()

            context.defer(close)

    async def read(self) -> Reading:
        settings, source = self.settings, self._source
        data = data_of(source, await self.context.cluster.get(source))
        text = required(data.get(settings.key), source, settings.key)
        try:
            value = await self.context.parse(self._extract, text.encode(errors="replace"))
        except TriggerError as error:
            raise TriggerError(f"reading {source}: {error}") from None
        return settings.reading(math.trunc(value) if settings.value_type == "int64" else value)
