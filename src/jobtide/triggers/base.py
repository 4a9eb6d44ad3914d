"""What a trigger is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar

from msgspec.structs import asdict

from jobtide.triggers.context import Context
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.reading import Reading
from jobtide.triggers.settings import Settings

SettingsT = TypeVar("SettingsT", bound=Settings)


class Confirming:
    """For jobtide's own triggers that can ask their server for far less than a `read` costs."""

    @property
    def can_confirm(self) -> bool:
        """Whether the connection of the last read is still the one to ask."""
        raise NotImplementedError

    def confirm(self, done: Callable[[bool], None]) -> None:
        """Ask the server. `done` is told, later and in time, whether the last reading stands."""
        raise NotImplementedError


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
    metric_format: ClassVar[str] = ""
    """For `metric`, with the settings' fields in braces: `redis-{list_name}`."""
    deadline_timeouts: ClassVar[int] = 2
    """For `deadline_s`, in the policy's timeouts. Two leave time for a token and a request."""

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
        """The `host:port` that errors name."""
        return str(self.settings.host_and_port() or "")

    @property
    def metric(self) -> str:
        """The metric's name, without the `s0-` before it. By default, the type."""
        return self.metric_format.format_map(asdict(self.settings)) or self.context.spec.type

    @property
    def deadline_s(self) -> float:
        """For `start`, and for each read."""
        return self.deadline_timeouts * self.context.policy.timeout_s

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
