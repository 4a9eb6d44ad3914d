"""Bound ServiceAccount tokens, which the API server accepts only if a grant says so."""

from __future__ import annotations

from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.credentials import AuthError
from jobtide.auth.objects import object_key
from jobtide.auth.tenant import Tenant

# An API server may shorten a token's life without saying so, though not to less than an hour.
_LONGEST_USE_S = 3600


async def issue_token(
    handle: CacheHandle, namespace: str, name: str, for_api_server: bool
) -> Fetched[str]:
    account = object_key("ServiceAccount", namespace, name).name
    cluster, policy = handle.cache.cluster, handle.cache.policy
    own = await cluster.api_audiences(namespace, account)
    audiences = [audience for audience in policy.token_audiences if audience not in own]
    if for_api_server:
        audiences += own
    elif not audiences:
        raise AuthError(
            "the policy's tokenAudiences has no audience but the API server's own; add one, or"
            " a grant of `identities: [kubernetes]` for the host"
        )
    token = await cluster.request_token(namespace, account, policy.token_lifetime_s, audiences)
    return Fetched(token, min(policy.token_lifetime_s, _LONGEST_USE_S))


def how_to_grant_api_token(tenant: Tenant, host: str) -> str:
    return tenant.how_to_grant(host, "identities: ['kubernetes']")


def audience_advice(tenant: Tenant, host: str) -> str:
    """For a server that refuses a token which the API server does not accept either."""
    return (
        f"the ServiceAccount token is for the audience {', '.join(tenant.policy.token_audiences)};"
        f" have the server accept that, or if it needs the API server's,"
        f" {how_to_grant_api_token(tenant, host)}"
    )
