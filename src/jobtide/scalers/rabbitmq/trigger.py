"""Counts a RabbitMQ queue's messages, over AMQP or through the management API."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote_plus

from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.rabbitmq.management import Management
from jobtide.scalers.rabbitmq.settings import RabbitMqSettings
from jobtide.triggers import Reading, Trigger, TriggerError

if TYPE_CHECKING:
    from jobtide.scalers.rabbitmq.amqp import Session


class RabbitMq(Trigger[RabbitMqSettings]):
    settings_type = RabbitMqSettings
    libraries = ("aiormq",)
    extra = "rabbitmq"
    scaler_name = "rabbitMQScaler"

    async def start(self) -> None:
        context, settings = self.context, self.settings
        self._dsn = dsn = settings.dsn()
        enabled = settings.use_tls == "enable"
        tls = settings.tls if enabled else Tls(unsafe_ssl=settings.tls.unsafe_ssl)
        self._tls = tls.context(context.policy) if dsn.scheme.endswith("s") else None
        if dsn.http:
            self._management = Management(settings, self._tls, context)
        else:
            self._sessions: Connections[Session] = await shared_connections(
                context, [dsn.address], (dsn, tls)
            )

    async def read(self) -> Reading:
        from jobtide.scalers.rabbitmq.amqp import connect

        settings = self.settings
        if self._dsn.http:
            return await self._management.read(self.deadline_s)
        ready = await self._sessions.use(
            lambda: connect(self._dsn, self._tls, self.context),
            lambda session: session.ready(settings.queue_name),
        )
        if ready is None:
            raise TriggerError(f'has no queue "{settings.queue_name}" in vhost "{self._dsn.vhost}"')
        return settings.reading(ready, waiting=ready)

    def explain(self, error: Exception) -> TriggerError | None:
        from jobtide.scalers.rabbitmq.amqp import explain

        return explain(error)

    @property
    def endpoint(self) -> str:
        return str(self.settings.dsn().address)

    @property
    def metric(self) -> str:
        return f"rabbitmq-{quote_plus(self.settings.queue_name)}"

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + (self.settings.timeout if self.settings.uses == "http" else 0)

    @property
    def min_interval_s(self) -> float:
        """AMQP tells only a length, so each arrival between two reads can hide a take."""
        return 1.0 if self.settings.uses == "http" else 0.1
