"""Who may read what the operator serves: only callers whom the API server has authorised."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from aiohttp import web

from jobtide.api.groups import GROUPS
from jobtide.operator.reviews import NoVerdict, Reviews, Right, TooMany

# Not all of 127.0.0.0/8: a mesh's sidecar brings other pods' requests from 127.0.0.6.
_LOOPBACK = {"127.0.0.1", "::1"}
_BEARER = re.compile(r"(?i)bearer +([!-~]+)")


class Access:
    """Its methods raise an HTTP error to refuse a caller. With no `reviews`, no token counts."""

    def __init__(self, reviews: Reviews | None = None, *, open_metrics: bool = True) -> None:
        self._reviews, self._open_metrics = reviews, open_metrics

    async def check_metrics(self, request: web.Request) -> None:
        if not self._open_metrics:
            right = {"nonResourceAttributes": {"verb": "get", "path": "/metrics"}}
            await self._allowed(request, [right], "get /metrics")

    async def groups(self, request: web.Request, resource: str, namespace: str) -> set[str]:
        """The API groups whose `resource` the caller may list there, or with "", everywhere."""
        listing = {"verb": "list", "resource": resource, "namespace": namespace}
        rights = [{"resourceAttributes": listing | {"group": group}} for group in GROUPS]
        where = "that namespace" if namespace else "all namespaces"
        allowed = await self._allowed(request, rights, f"list {resource} in {where}")
        return {group for group, may in zip(GROUPS, allowed, strict=True) if may}

    async def _allowed(
        self, request: web.Request, rights: Sequence[Right], what: str
    ) -> Sequence[bool]:
        if _forwarded(request):
            return [True] * len(rights)
        allowed = None
        if self._reviews and (
            bearer := _BEARER.fullmatch(request.headers.get("Authorization", ""))
        ):
            try:
                allowed = await self._reviews.allowed(bearer[1], rights, peer=request.remote or "")
            except TooMany:
                raise _refusal(web.HTTPTooManyRequests, "too many new tokens; try again") from None
            except NoVerdict:
                cause = "the token cannot be reviewed; see the operator's log"
                raise _refusal(web.HTTPServiceUnavailable, cause) from None
        if allowed is None:
            fix = "send a valid bearer token, or use kubectl port-forward"
            raise _refusal(web.HTTPUnauthorized, fix, {"WWW-Authenticate": "Bearer"})
        if not any(allowed):
            raise _refusal(web.HTTPForbidden, f"this token may not {what}")
        return allowed


def _forwarded(request: web.Request) -> bool:
    """Whether it came by a port-forward, which the API server authorises, or from the pod itself.

    The HTTPS port is the one in the Service, so a sidecar may bring anyone there from loopback.
    """
    local = request.get_extra_info("sockname", ("",))[0]
    return not request.secure and {request.remote, local} <= _LOOPBACK


def _refusal(
    kind: type[web.HTTPError], message: str, headers: dict[str, str] | None = None
) -> web.HTTPError:
    text = json.dumps({"message": message})
    refusal = kind(text=text, content_type="application/json", headers=headers)
    # A stranger then cannot queue many requests on one connection.
    refusal.force_close()
    return refusal
