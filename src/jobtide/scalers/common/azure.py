"""What the Azure triggers have in common: clouds, XML and patterns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal
from xml.etree import ElementTree

from jobtide.auth.clouds import AZURE_CLOUD_NAMES, azure_environment, is_azure_cloud
from jobtide.net import Reply
from jobtide.scalers.common.documents import xml_tree
from jobtide.triggers import Key, Problem, Settings, TriggerError

Service = Literal["blob", "queue", "servicebus"]
CloudName = Annotated[str, Key(f"With Azure's pod identity: {AZURE_CLOUD_NAMES}.")]


class AzureCloud(Settings, frozen=True, kw_only=True):
    cloud: CloudName = "AzurePublicCloud"
    endpoint_suffix: Annotated[
        str, Key("For the cloud Private: the host's name after the first dot.")
    ] = ""

    def problems(self) -> Iterator[Problem]:
        return cloud_problems(self.cloud, "endpointSuffix", self.endpoint_suffix)

    def warnings(self) -> Iterator[Problem]:
        if not is_private(self.cloud) and self.endpoint_suffix:
            yield Problem("endpointSuffix", "has no effect; set cloud to Private, or remove it")

    def url(self, name: str, service: Service) -> str:
        """Of a storage account or a Service Bus namespace."""
        if is_private(self.cloud):
            return f"https://{name}.{self.endpoint_suffix}"
        cloud = azure_environment(self.cloud)
        if service == "servicebus":
            return f"https://{name}.{cloud.service_bus_endpoint_suffix}"
        return f"https://{name}.{service}.{cloud.storage_endpoint_suffix}"


def is_private(cloud: str) -> bool:
    return cloud.lower() == "private"


def cloud_problems(cloud: str, private_key: str, private_value: str) -> Iterator[Problem]:
    """`private_key` is the key that the cloud Private needs."""
    if not is_azure_cloud(cloud):
        yield Problem("cloud", f"use {AZURE_CLOUD_NAMES}")
    elif is_private(cloud) and not private_value:
        yield Problem(private_key, "is required with the cloud Private")


def refuse(problems: Iterable[Problem]) -> None:
    """For keys that act only with a pod identity, of which the settings know nothing."""
    for problem in problems:
        raise TriggerError(problem.message, key=problem.field)


def xml_of(reply: Reply, *roots: str) -> ElementTree.Element:
    """The body, whose root must have one of these tags. For `Context.parse`."""
    try:
        if (root := xml_tree(reply.body)).tag in roots:
            return root
    except ElementTree.ParseError:
        pass
    raise TriggerError("the reply is not the XML expected")


def compile_re2(pattern: str, key: str) -> Any:
    """RE2 has Go's syntax, and matches in linear time whatever the pattern."""
    try:
        import re2
    except ImportError:
        raise TriggerError("needs RE2; pip install 'jobtide[azure]'", key=key) from None

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise TriggerError("is not a regular expression in RE2's syntax", key=key) from None
