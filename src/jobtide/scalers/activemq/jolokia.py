"""Reads a queue's MBean through Jolokia, at a URL that a template gives."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit

import msgspec
from yarl import URL

from jobtide.net import Address
from jobtide.scalers.common.dsn import DsnError, parse_address, parsed, problems_in
from jobtide.scalers.common.http import HttpSettings, HttpTrigger
from jobtide.scalers.common.http_auth import basic
from jobtide.triggers import Key, Problem, Reading, TriggerError
from jobtide.triggers.settings import EvidenceKind
from jobtide.triggers.urls import address_of, is_http

_READ = re.compile(
    r"(?P<agent>[^?#]*?/read/)(?P<mbean>(?:!.|[^!/?])+)/(?P<attribute>[^?]+)(?P<query>\?.*)?",
    re.DOTALL,
)
_PROPERTY = re.compile(r'(?<![\w-])([\w-]+)=("(?:\\.|[^\\"])*"|[^,]*)')
_LONGEST_TEXT = 2000


class Read(NamedTuple):
    """The parts of a URL that reads an attribute. All are still escaped."""

    agent: str
    mbean: str
    attribute: str
    query: str

    def property(self, name: str) -> str:
        """Of the MBean's name; empty if it has none."""
        properties: dict[str, str] = dict(_PROPERTY.findall(unquote(self.mbean)))
        return properties.get(name, "")

    def url(self) -> URL:
        """A bare `;` or `#` would cut the MBean's name short, and so name another queue."""
        agent, path = URL(self.agent), quote(f"{self.mbean}/{self.attribute}", safe="%/!*,:=")
        url = agent.with_path(agent.raw_path + path, encoded=True)
        return url.with_query(URL(self.query).query)


class JolokiaSettings(HttpSettings, frozen=True, kw_only=True):
    template_key: ClassVar[str]
    placeholder: ClassVar[str]
    """A pattern whose group is a key, in any case."""
    size: ClassVar[str]
    """The attribute that the default template reads."""
    queue_property: ClassVar[str]

    management_endpoint: Annotated[str, Key("The web console, as host:port.")] = ""
    broker_name: Annotated[str, Key("The broker's name.")] = ""
    cors_header: Annotated[
        str, Key("The Origin header. By default, http:// and the console's host:port.")
    ] = ""
    # Each type gives these their keys.
    template: str
    username: str
    password: str

    def names(self) -> Mapping[str, str]:
        """The keys that go into an MBean's name, with their values in the form they have there."""
        raise NotImplementedError

    def read(self) -> Read:
        values = {key.lower(): _escaped(value) for key, value in self.names().items()}
        values["managementendpoint"] = self.management_endpoint
        if max(map(len, (self.template, *values.values()))) > _LONGEST_TEXT:
            raise DsnError(f"keep this and each name within {_LONGEST_TEXT:,} characters")
        url = re.sub(self.placeholder, lambda key: values.get(key[1].lower(), ""), self.template)
        found = _READ.fullmatch(url)
        if not found or not is_http(url):
            raise DsnError(f"use a URL such as http://host:port/jolokia/read/MBEAN/{self.size}")
        return Read(**found.groupdict(""))

    def queue_in_template(self) -> str:
        """Empty unless the template is a whole URL."""
        is_whole = not re.search(self.placeholder, self.template)
        return self.read().property(self.queue_property) if is_whole else ""

    def problems(self) -> Iterator[Problem]:
        values = {"managementEndpoint": self.management_endpoint, **self.names()}
        wanted = {key.lower() for key in re.findall(self.placeholder, self.template)}
        missing = [key for key, value in values.items() if key.lower() in wanted and not value]
        for key in missing:
            yield Problem(key, f"is required, unless {self.template_key} is a whole URL")
        if wanted - set(map(str.lower, values)):
            yield Problem(self.template_key, f"has a placeholder other than {', '.join(values)}")
        elif not missing:
            # A path may follow, as behind an ingress.
            host = re.sub(r"(?<![:/])/.*", "", self.management_endpoint)
            found = problems_in("managementEndpoint", lambda: parse_address(host, 80))
            bad_host = list(found) if "managementendpoint" in wanted else []
            yield from bad_host or problems_in(self.template_key, self.read)

    def host_and_port(self) -> Address | None:
        return address_of(read.agent) if (read := parsed(self.read)) else None

    def headers(self) -> dict[str, str]:
        origin = f"http://{urlsplit(self.read().agent).netloc.rpartition('@')[2]}"
        login = basic(self.username, self.password)
        return {"Authorization": login, "Origin": self.cors_header or origin}

    def includes_held(self) -> bool | None:
        """A template may read any attribute, and then only its author knows what that counts."""
        read = parsed(self.read)
        return (
            bool(read and read.attribute == self.size and read.property(self.queue_property))
            or None
        )

    def evidence_kind(self) -> EvidenceKind:
        return "split" if self.includes_held() else "count"


class _Answer(msgspec.Struct):
    status: int
    value: Any = None


SettingsT = TypeVar("SettingsT", bound=JolokiaSettings)


class JolokiaTrigger(HttpTrigger[SettingsT]):
    attributes: ClassVar[tuple[str, ...]]
    """Those that `split` needs. Jolokia reads them one after the other, and then the size."""

    @abstractmethod
    async def split(self, size: int, values: Mapping[str, int]) -> dict[str, Any]:
        """The Reading's fields beside the count."""

    async def read(self) -> Reading:
        settings, read = self.settings, self.settings.read()
        if not settings.includes_held():
            return settings.reading(_number(await self.value(read)))
        # A policy may let a user read the size alone.
        names = ",".join((*self.attributes, settings.size))
        values = await self.value(read._replace(attribute=names), ignoreErrors="true")
        values = values if isinstance(values, dict) else {}
        size = _number(values.get(settings.size))
        if not all(isinstance(values.get(name), int) for name in self.attributes):
            names = ", ".join(self.attributes)
            unseen = (
                f"Jolokia does not tell waiting from held messages. Let this user read {names}."
            )
            return settings.reading(size, blind_spot=unseen)
        return settings.reading(size, **await self.split(size, values))

    async def value(self, read: Read, **params: str) -> Any:
        answer = await self.fetch(_Answer, read.url(), params=params)
        if answer.status == 404:
            raise TriggerError("has no such queue; check its name and the broker's")
        if answer.status == 403:
            raise TriggerError("Jolokia refuses the read; check the user's role and corsHeader")
        if answer.status != 200:
            raise TriggerError(f"Jolokia answered with status {answer.status}")
        return answer.value


def _escaped(name: str) -> str:
    """For a path. Jolokia writes a slash as `!/`, and a name that does so already is left alone."""
    return quote(re.sub(r"!?(/)|(!)", r"!\1\2", name), safe="!/")


def _number(value: object) -> int:
    if not isinstance(value, int):
        raise TriggerError("Jolokia gave no whole number; check that the user may read it")
    return value
