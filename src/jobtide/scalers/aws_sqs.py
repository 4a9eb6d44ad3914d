"""Amazon SQS: a queue's approximate counts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Set
from typing import Annotated

import msgspec

from jobtide.auth.clouds import aws_host
from jobtide.auth.credentials import AwsKeys
from jobtide.manifests.problems import Problem
from jobtide.net import Address
from jobtide.scalers.common.aws import AwsCredentialSettings, region_problems, signed_headers
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import A, E, HttpUrl, Key, M, Reading, Settings, Target, Trigger, TriggerError
from jobtide.triggers.settings import CloudLogin, WholeActivation
from jobtide.triggers.urls import address_of, host_of

# AWS allows the counts a minute to settle.
_STALE_S = 60.0
_COUNTS = tuple(f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed"))
_HEADERS = {
    "Content-Type": "application/x-amz-json-1.0",
    "X-Amz-Target": "AmazonSQS.GetQueueAttributes",
}
_REFUSALS = {
    "the queue does not exist; check queueURL and awsRegion": (
        b"QueueDoesNotExist",
        b"NonExistentQueue",
    ),
    "access is denied; allow sqs:GetQueueAttributes on the queue": (b"AccessDenied",),
    "the AWS keys are wrong or have expired": (
        b"InvalidClientTokenId",
        b"UnrecognizedClient",
        b"SignatureDoesNotMatch",
        b"InvalidSignature",
        b"ExpiredToken",
    ),
}


class SqsSettings(Settings, frozen=True, kw_only=True):
    evidence = "split"

    queue_url: Annotated[str, Key("The queue's URL, or its name.", M, E, name="queueURL")]
    aws_region: Annotated[str, Key("The queue's region.", M, A)]
    queue_length: Annotated[Target, Key("How many messages one Job takes.")] = 5
    activation_queue_length: WholeActivation = 0
    scale_on_in_flight: Annotated[bool, Key("Count messages that a worker holds.")] = True
    scale_on_delayed: Annotated[bool, Key("Count messages that are not due yet.")] = False
    aws_endpoint: Annotated[HttpUrl, Key("A URL to ask instead of the region's own.")] = ""
    credentials: AwsCredentialSettings

    def problems(self) -> Iterator[Problem]:
        return region_problems(self.aws_region, part_of_host=not self._endpoint)

    def host_and_port(self) -> Address | None:
        return address_of(self.url) if self._endpoint or self.aws_region else None

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        return CloudLogin("aws")

    def includes_held(self) -> bool:
        return self.scale_on_in_flight

    @property
    def url(self) -> str:
        """As in the AWS SDKs, the queue's URL names the queue and not the host to ask."""
        return self._endpoint or f"https://{aws_host('sqs', self.aws_region)}/"

    @property
    def _endpoint(self) -> str:
        operators = os.getenv("AWS_ENDPOINT_URL_SQS") or os.getenv("AWS_ENDPOINT_URL")
        return self.aws_endpoint or operators or ""


class _Answer(msgspec.Struct, rename="pascal"):
    attributes: dict[str, str]


class SqsQueue(Trigger[SqsSettings]):
    """Counts a queue's messages: visible ones and, by default, those in flight."""

    settings_type = SqsSettings
    libraries = ("botocore.auth", "botocore.awsrequest", "botocore.credentials")
    extra = "aws"
    scaler_name = "awsSqsQueueScaler"
    min_interval_s = 1.0

    @property
    def metric(self) -> str:
        return f"aws-sqs-{self.settings.queue_url.rpartition('/')[2]}"

    async def start(self) -> None:
        await self.context.allow(self.settings.url)
        account = (self.settings.url, self.settings.aws_region, await self._keys())
        self._quota = await Quota.join(self.context, account, self.settings.queue_url)

    async def read(self) -> Reading:
        settings = self.settings
        counts, age_s = await self._quota.ask(self._fetch, every_s=self.min_interval_s)
        visible, held, delayed = counts
        waiting = visible + delayed * settings.scale_on_delayed
        count = waiting + held * settings.scale_on_in_flight
        return settings.reading(count, waiting=waiting, held=held, stale_s=_STALE_S + age_s)

    async def _keys(self) -> AwsKeys:
        host = host_of(self.settings.url)
        return await self.context.credentials.aws_keys(self.settings.aws_region, host=host)

    async def _fetch(self) -> list[int]:
        url, region = self.settings.url, self.settings.aws_region
        body = msgspec.json.encode({"QueueUrl": self.settings.queue_url, "AttributeNames": _COUNTS})
        headers = signed_headers(await self._keys(), "sqs", region, "POST", url, _HEADERS, body)
        reply = await self._quota.request("POST", url, headers=headers, body=body)
        if reply.status >= 400:
            if b"Throttl" in reply.body:
                raise self._quota.throttled(5)
            for words, codes in _REFUSALS.items():
                if any(code in reply.body for code in codes):
                    raise TriggerError(words, setup=True)
        attributes = (await self.context.parse(reply.check().json, _Answer)).attributes
        if not all(attributes.get(name, "").isdecimal() for name in _COUNTS):
            raise TriggerError("the reply lacks the queue's counts")
        return [int(attributes[name]) for name in _COUNTS]
