"""Amazon SQS: a queue's approximate counts."""

from __future__ import annotations

from typing import Annotated, ClassVar

import msgspec

from jobtide.scalers.aws.base import AwsSettings, AwsTrigger, Service
from jobtide.triggers import E, Key, M, Reading, Target, TriggerError
from jobtide.triggers.settings import WholeActivation

_SQS = Service("SQS", "sqs", "AmazonSQS", "sqs")
# AWS allows the counts a minute to settle.
_STALE_S = 60.0
_COUNTS = tuple(f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed"))


class SqsSettings(AwsSettings, frozen=True, kw_only=True):
    services = (_SQS,)
    evidence = "split"

    # As in the AWS SDKs, it names the queue and not the host to ask.
    queue_url: Annotated[str, Key("The queue's URL, or its name.", M, E, name="queueURL")]
    queue_length: Annotated[Target, Key("How many messages one Job takes.")] = 5
    activation_queue_length: WholeActivation = 0
    scale_on_in_flight: Annotated[bool, Key("Count messages that a worker holds.")] = True
    scale_on_delayed: Annotated[bool, Key("Count messages that are not due yet.")] = False

    def includes_held(self) -> bool:
        return self.scale_on_in_flight


class _Answer(msgspec.Struct, rename="pascal"):
    attributes: dict[str, str]


class SqsQueue(AwsTrigger[SqsSettings]):
    """Counts a queue's messages: visible ones and, by default, those in flight."""

    settings_type = SqsSettings
    scaler_name = "awsSqsQueueScaler"
    advice: ClassVar = {
        ("QueueDoesNotExist", "NonExistentQueue"): (
            "the queue does not exist; check queueURL and awsRegion"
        )
    }

    @property
    def metric(self) -> str:
        return f"aws-sqs-{self.settings.queue_url.rpartition('/')[2]}"

    @property
    def question(self) -> str:
        return self.settings.queue_url

    async def read(self) -> Reading:
        settings = self.settings
        counts, age_s = await self.quota.ask(self._fetch, every_s=self.min_interval_s)
        visible, held, delayed = counts
        waiting = visible + delayed * settings.scale_on_delayed
        count = waiting + held * settings.scale_on_in_flight
        return settings.reading(count, waiting=waiting, held=held, stale_s=_STALE_S + age_s)

    async def _fetch(self) -> list[int]:
        request = {"QueueUrl": self.settings.queue_url, "AttributeNames": _COUNTS}
        attributes = (await self.call(_SQS, "GetQueueAttributes", request, _Answer)).attributes
        if not all(attributes.get(name, "").isdecimal() for name in _COUNTS):
            raise TriggerError("the reply lacks the queue's counts")
        return [int(attributes[name]) for name in _COUNTS]
