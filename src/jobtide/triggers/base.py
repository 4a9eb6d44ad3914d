"""What a trigger is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from jobtide.triggers.context import Context
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.reading import Reading
from jobtide.triggers.settings import Role, Settings, value_of
from jobtide.triggers.urls import endpoint_of

SettingsT = TypeVar("SettingsT", bound=Settings)


class Trigger(ABC, Generic[SettingsT]):
    """Reads one backlog. After any failure it is closed and built anew, so it need not retry.

    A plain class attribute may stand in for any of the properties.
    """

    settings_type: ClassVar[type[Settings]]
    libraries: ClassVar[tuple[str, ...]] = ()
    """Modules to import, in a thread, before the first start. Import them inside methods."""
    extra: ClassVar[str] = ""
    """The extra of jobtide that installs `libraries`."""
    local_only: ClassVar[bool] = False
    scaler_name: ClassVar[str] = ""
    """The `scaler` label of metrics, for a trigger with no name. By default, the type."""

    def __init__(self, settings: SettingsT, context: Context) -> None:
        self.settings = settings
        self.context = context

    async def start(self) -> None:
        """Runs once, before the first read. Hand what must be closed to `context.defer`."""

    @abstractmethod
    async def read(self) -> Reading:
        """Never called twice at once, and cancelled at the deadline. Must consume nothing."""

    async def aclose(self) -> None:
        """Also runs when `start` has failed half way."""

    def explain(self, error: Exception) -> TriggerError | None:
        """Puts a library's exception into words. Socket and TLS errors need none."""
        return None

    @property
    def endpoint(self) -> str:
        """The `host:port` that errors name. By default, that of the settings' `HttpUrl` field."""
        return endpoint_of(value_of(self.settings, Role.URL, ""))

    @property
    def metric(self) -> str:
        """The metric's name, without the `s0-` before it."""
        return self.context.spec.type

    @property
    def deadline_s(self) -> float:
        """For `start`, and for each read. The default leaves time for a token and a request."""
        return 2 * self.context.policy.timeout_s

    @property
    def min_interval_s(self) -> float:
        """The shortest time between reads that the server should have to bear."""
        return 0.25

    @property
    def signals(self) -> bool:
        """Whether `context.signal` is called at present when the backlog changes."""
        return False

    @property
    def wakeup(self) -> str:
        """A few words on how a change is noticed."""
        return "polling only"
