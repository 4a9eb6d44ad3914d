"""Post one event to a source's HTTP server or Event Grid topic."""

from __future__ import annotations

import string
from collections.abc import Callable
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from yarl import URL

from jobtide.api.cloudevents import CloudEventSource, main_group
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.triggers import Owner, TriggerSpec
from jobtide.auth.credentials import AuthError
from jobtide.auth.resolver import Resolver
from jobtide.eventing.events import CloudEvent
from jobtide.net import HttpClient, Reply
from jobtide.net.proxy import check_target

_JSON = "application/json"
_BATCH = "application/cloudevents-batch+json; charset=utf-8"
_EVENT_GRID_SCOPE = "https://eventgrid.azure.net/.default"
_EVENT_GRID_VERSION = {"api-version": "2018-01-01"}
# The HTTP binding has everything else percent-encoded.
_PLAIN_IN_HEADERS = string.punctuation.replace('"', "").replace("%", "")
# Only a reply's status matters, and each source has one reply in memory at a time.
_LARGEST_REPLY = 256 * 1024


class EventingContext(msgspec.Struct, frozen=True, kw_only=True):
    """What all sources share."""

    policy: Policy
    resolver: Resolver
    cluster_name: str
    """For sources that give none."""


class Destination:
    """`changed` is called when its credentials have. The coroutines raise AuthError or NetError."""

    def __init__(
        self,
        ref: Ref,
        source: CloudEventSource,
        context: EventingContext,
        changed: Callable[[], None],
    ) -> None:
        self._source, self._policy = source, context.policy
        self._cluster_name = source.cluster_name or context.cluster_name
        largest = min(context.policy.max_reply_bytes, _LARGEST_REPLY)
        self._http = HttpClient(replace(context.policy, max_reply_bytes=largest))
        user = replace(
            ref,
            group=main_group(ref.group),
            namespace=ref.namespace or context.policy.cluster_object_namespace,
        )
        use = TriggerSpec(index=0, type=source.destination, auth=source.auth)
        self._credentials = context.resolver.credentials(Owner(ref=user), use, changed)
        self._credentials.expect_hosts({source.host}, set(), pinned=False)

    async def check(self) -> None:
        """Find what can be known to be wrong without sending anything."""
        await check_target(self._source.host, self._source.port, self._policy)
        if self._source.auth:
            await self._sign_in()

    async def post(self, event: CloudEvent) -> Reply:
        """Gives the reply, whatever its status."""
        url = URL(self._source.url)
        attributes = event.attributes(self._cluster_name, self._policy.cluster_object_namespace)
        body: object = event.data
        if self._source.destination == "http":
            headers = {f"ce-{k}": quote(v, safe=_PLAIN_IN_HEADERS) for k, v in attributes.items()}
        else:
            url = url.update_query(_EVENT_GRID_VERSION)
            headers = await self._sign_in() | {"Content-Type": _BATCH}
            body = [attributes | {"datacontenttype": _JSON, "data": body}]
        # Most redirects turn a POST into a GET, whose success would pass for a delivery.
        reply = await self._http.request(
            "POST", url, headers=headers, json=body, check=False, follow_redirects=False
        )
        if reply.status in (401, 403):
            await self._credentials.refresh()
        return reply

    async def aclose(self) -> None:
        try:
            await self._http.aclose()
        finally:
            await self._credentials.aclose()

    async def _sign_in(self) -> dict[str, str]:
        credentials, host = self._credentials, self._source.host
        if await credentials.pod_identity():
            token = await credentials.azure_token(_EVENT_GRID_SCOPE, host=host)
            return {"Authorization": f"Bearer {token}"}
        if not (key := await credentials.parameter("accessKey")):
            raise AuthError(
                "spec.authenticationRef: the object gives no accessKey; add that parameter,"
                " or podIdentity.provider: azure-workload"
            )
        await credentials.allow_host(host)
        return {"aeg-sas-key": key}
