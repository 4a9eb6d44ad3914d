"""Finds the authentication object that a trigger names, and applies its limits."""

from __future__ import annotations

import msgspec

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.cluster import ObjectKey
from jobtide.api.groups import KEDA, OPTIONS_ANNOTATION
from jobtide.api.options import read_options
from jobtide.api.policy import matches
from jobtide.api.ref import Ref
from jobtide.api.triggers import AuthRef
from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.credentials import AuthError
from jobtide.auth.objects import object_key
from jobtide.auth.tenant import Tenant, host_matches
from jobtide.manifests.problems import SpecError

# Each trigger that uses the object searches its lists for each of its parameters.
_MOST_ENTRIES = 100


class Definition(msgspec.Struct, frozen=True):
    key: ObjectKey
    spec: AuthenticationSpec

    def allow_host(self, host: str, tenant: Tenant, *, own: bool) -> None:
        """`own` says that the host comes from this object, and not from the trigger's owner."""
        if (allowed := self.spec.allowed_hosts) is not None:
            if not host_matches(host, allowed):
                fix = "add that to its allowedHosts"
                raise AuthError(f"{self.key} may not be sent to {host!r}; {fix}")
            return
        if own or not (tenant.cluster_authentication and self.spec.shares_values):
            return
        if not tenant.may_share(host):
            line = f"allowedHosts: [{host!r}]"
            if self.key.group == KEDA.name:
                fix = f'the annotation `{OPTIONS_ANNOTATION}: "{line}"`'
            else:
                fix = f"`{line}` in its spec"
            raise AuthError(
                f"{self.key} may not be sent to {host!r}, which it does not name itself;"
                f" give it {fix}, or {tenant.how_to_grant(host)}"
            )


class _Limits(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """What the annotation may hold. KEDA's CRDs prune these fields from `spec`."""

    allowed_namespaces: tuple[str, ...] | None = None
    allowed_hosts: tuple[str, ...] | None = None


async def find_definition(handle: CacheHandle, owner: Ref, ref: AuthRef) -> Definition:
    namespace = owner.namespace if ref.kind == "TriggerAuthentication" else ""
    groups = dict.fromkeys((owner.group, KEDA.name))
    for group in groups:
        key = object_key(ref.kind, namespace, ref.name, group)
        if (spec := await handle.get(_fetch, key, watch=key)) is None:
            continue
        allowed = spec.allowed_namespaces
        if allowed is not None and not matches(owner.namespace, allowed):
            raise AuthError(
                f"{key} may not be used in namespace {owner.namespace};"
                " add that to its allowedNamespaces"
            )
        return Definition(key, spec)
    raise AuthError(f"{key} does not exist in {' or '.join(groups)}")


async def _fetch(handle: CacheHandle, key: ObjectKey) -> Fetched[AuthenticationSpec | None]:
    if (manifest := await handle.cache.cluster.get(key)) is None:
        return Fetched(None)
    try:
        spec = msgspec.convert(manifest.get("spec") or {}, AuthenticationSpec)
    except msgspec.ValidationError as error:
        raise AuthError(f"{key}: {str(error).replace('`$', '`spec')}") from None
    if spec.longest_list > _MOST_ENTRIES:
        raise AuthError(f"{key} has a list of {spec.longest_list}; the limit is {_MOST_ENTRIES}")
    try:
        options = read_options(manifest.get("metadata", {}).get("annotations") or {})
        limits = msgspec.convert(options, _Limits)
    except (SpecError, msgspec.ValidationError):
        # A limit that cannot be read must not count as no limit.
        raise AuthError(
            f"{key}: the annotation {OPTIONS_ANNOTATION} is not valid;"
            " use YAML with the lists allowedNamespaces and allowedHosts"
        ) from None
    given = {k: v for k, v in msgspec.structs.asdict(limits).items() if v is not None}
    return Fetched(msgspec.structs.replace(spec, **given))
