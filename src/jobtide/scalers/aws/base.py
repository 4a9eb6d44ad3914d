"""Signed calls to the services that speak AWS's JSON protocol."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Set
from typing import Annotated, ClassVar, NamedTuple, TypeVar

import msgspec

from jobtide.auth.clouds import aws_host
from jobtide.auth.credentials import AwsKeys
from jobtide.net import Address
from jobtide.scalers.common.aws import AwsCredentialSettings, region_problems, signed_headers
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import A, HttpUrl, Key, M, Problem, Settings, Trigger, TriggerError
from jobtide.triggers.settings import CloudLogin
from jobtide.triggers.urls import address_of, host_of

T = TypeVar("T")

# Servers that imitate AWS answer in JSON or XML. The message beside the code quotes users' names.
_ERROR_CODE = re.compile(rb'(?:"(?:__type|[Cc]ode)" ?: ?"|<Code>)([\w.#]+)')
_THROTTLED = ("Throttl", "LimitExceeded", "ThroughputExceeded")
_WRONG_KEYS = (
    "InvalidClientTokenId",
    "UnrecognizedClient",
    "SignatureDoesNotMatch",
    "InvalidSignature",
    "ExpiredToken",
)


class Service(NamedTuple):
    id: str
    """As in the variable AWS_ENDPOINT_URL_<id>."""
    host: str
    """The start of its host names. The last label is the name that requests are signed for."""
    target: str
    """What comes before the action in X-Amz-Target."""
    policy_prefix: str
    json_version: str = "1.0"


class AwsSettings(Settings, frozen=True, kw_only=True):
    services: ClassVar[tuple[Service, ...]]

    aws_region: Annotated[str, Key("The region.", M, A)]
    aws_endpoint: Annotated[HttpUrl, Key("A URL to ask instead of the region's own.")] = ""
    credentials: AwsCredentialSettings

    def problems(self) -> Iterator[Problem]:
        part_of_host = not all(map(self._endpoint, self.services))
        return region_problems(self.aws_region, part_of_host=part_of_host)

    def host_and_port(self) -> Address | None:
        return address_of(self.url(self.services[0]))

    def hosts(self) -> list[str]:
        return [host_of(self.url(service)) for service in self.services]

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        return CloudLogin("aws")

    def url(self, service: Service) -> str:
        regional = self.aws_region and f"https://{aws_host(service.host, self.aws_region)}/"
        return self._endpoint(service) or regional

    def _endpoint(self, service: Service) -> str:
        operators = os.getenv(f"AWS_ENDPOINT_URL_{service.id}") or os.getenv("AWS_ENDPOINT_URL")
        return self.aws_endpoint or operators or ""


AwsSettingsT = TypeVar("AwsSettingsT", bound=AwsSettings)


class AwsTrigger(Trigger[AwsSettingsT]):
    libraries = ("botocore.auth", "botocore.awsrequest", "botocore.credentials")
    extra = "aws"
    min_interval_s = 1.0
    advice: ClassVar[Mapping[tuple[str, ...], str]]
    """For the codes of AWS's errors that mean a mistake in the settings, or parts of them."""

    @property
    def question(self) -> Hashable:
        """Triggers of one type that have the same, and the same keys, share their reads."""
        return self.settings

    @property
    def limited(self) -> Hashable:
        """What has a rate limit of its own, if the account has not just one."""
        return None

    async def start(self) -> None:
        settings = self.settings
        for url in map(settings.url, settings.services):
            await self.context.allow(url)
        url = settings.url(settings.services[0])
        account = (url, settings.aws_region, await self._keys(url), self.limited)
        self.quota = await Quota.join(self.context, account, self.question)

    async def call(self, service: Service, action: str, request: object, shape: type[T]) -> T:
        url, body = self.settings.url(service), msgspec.json.encode(request)
        headers = {
            "Content-Type": f"application/x-amz-json-{service.json_version}",
            "X-Amz-Target": f"{service.target}.{action}",
        }
        keys, name = await self._keys(url), service.host.rpartition(".")[2]
        headers = signed_headers(keys, name, self.settings.aws_region, "POST", url, headers, body)
        reply = await self.quota.request("POST", url, headers=headers, body=body)
        if reply.status >= 400:
            self._refuse(reply.body, f"{service.policy_prefix}:{action}")
        return await self.context.parse(reply.check().json, shape)

    def _refuse(self, body: bytes, permission: str) -> None:
        found = b" ".join(_ERROR_CODE.findall(body[:4096])).decode()
        if any(code in found for code in _THROTTLED):
            raise self.quota.throttled(5)
        advice = {
            ("AccessDenied",): f"access is denied; allow {permission}",
            _WRONG_KEYS: "the AWS keys are wrong or have expired",
            **self.advice,
        }
        for codes, words in advice.items():
            if any(code in found for code in codes):
                raise TriggerError(words, setup=True)

    async def _keys(self, url: str) -> AwsKeys:
        return await self.context.credentials.aws_keys(self.settings.aws_region, host=host_of(url))
