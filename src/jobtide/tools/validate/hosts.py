"""Whether authentication objects may be sent to the hosts that their users name."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

import msgspec

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.cloudevents import CloudEventSource
from jobtide.api.groups import KEDA, OPTIONS_ANNOTATION
from jobtide.api.options import OPTIONS_FIELD, read_options
from jobtide.api.triggers import TriggerSpec
from jobtide.auth.tenant import host_matches
from jobtide.manifests.files import Document, Severity
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.values import mapping_at, value_at
from jobtide.tools.validate.credentials import FileCredentials
from jobtide.tools.validate.inventory import Inventory
from jobtide.triggers.binding import bind_offline
from jobtide.triggers.catalog import load
from jobtide.triggers.check import named_hosts, offline_settings


class HostUse(msgspec.Struct):
    """Where the users of one authentication object connect."""

    hosts: set[str] = msgspec.field(default_factory=set)
    has_unknown_host: bool = False
    has_users_host: bool = False
    """Whether a user names some host, and not the object itself."""
    _advice: set[str] = msgspec.field(default_factory=set)

    def add(self, trigger: TriggerSpec, hosts: Iterable[str]) -> None:
        self.hosts.update(hosts)
        self._advice.add(further_hosts(trigger))

    @property
    def advice(self) -> str:
        """What to say after the hosts to allow."""
        return "".join(sorted(self._advice))


def host_problems(
    triggers: Iterable[tuple[Document, TriggerSpec]],
    inventory: Inventory,
    event_sources: Iterable[tuple[Document, CloudEventSource]] = (),
) -> Iterator[tuple[Document, Problem, Severity]]:
    """At most one for each authentication object. The triggers' types must be installed."""
    uses: dict[Document, tuple[AuthenticationSpec, HostUse]] = {}
    for user, trigger in triggers:
        credentials = FileCredentials(user, trigger, inventory)
        if credentials.document and (spec := credentials.spec):
            _, use = uses.setdefault(credentials.document, (spec, HostUse()))
            _add(use, spec, trigger, credentials)
    for user, source in event_sources:
        as_trigger = TriggerSpec(index=0, type=source.destination, auth=source.auth)
        credentials = FileCredentials(user, as_trigger, inventory)
        if credentials.document and (spec := credentials.spec):
            _, use = uses.setdefault(credentials.document, (spec, HostUse()))
            use.hosts.add(source.host)
            use.has_users_host = True
    for document, (spec, use) in uses.items():
        annotated = _annotated_hosts(document)
        allowed = spec.allowed_hosts if annotated is None else annotated
        if allowed is None:
            if document.kind.startswith("Cluster") and spec.shares_values and use.has_users_host:
                yield document, _unlimited(document, use), "warning"
        elif not any(map(has_placeholder, allowed)) and (
            refused := sorted(host for host in use.hosts if not host_matches(host, allowed))
        ):
            message = (
                f"does not cover {', '.join(refused)}, so the operator refuses to connect there;"
                f" to allow that, write `{_line([*allowed, *refused])}`"
            ) + use.advice
            field = "spec.allowedHosts" if annotated is None else OPTIONS_FIELD
            yield document, Problem(field, message), "error"


def further_hosts(trigger: TriggerSpec) -> str:
    """What to say after the hosts to allow, if the trigger connects to more than it names."""
    settings = offline_settings(trigger)
    if settings.learns_hosts:
        return f". For {trigger.type}, also cover the hosts that its servers name, as with *.DOMAIN"
    advice = settings.hosts_advice()
    return advice and f". {advice}"


def lines_to_add(group: str, hosts: Iterable[str]) -> str:
    """For an authentication object that has no `allowedHosts` yet."""
    if group == KEDA.name:
        # KEDA's CRDs prune the field.
        return f"`{OPTIONS_ANNOTATION}: '{_line(hosts)}'` under metadata.annotations"
    return f"`{_line(hosts)}` under spec"


def _line(hosts: Iterable[str]) -> str:
    return f"allowedHosts: {json.dumps(list(hosts))}"


def _add(
    use: HostUse, spec: AuthenticationSpec, trigger: TriggerSpec, credentials: FileCredentials
) -> None:
    bound, own = credentials.bind(), spec.parameters()
    hosts = {h for h in bound.hosts or named_hosts(trigger, own) or () if "$" not in h}
    use.add(trigger, hosts)
    use.has_unknown_host |= not hosts
    if hosts:
        use.has_users_host |= not hosts <= bound.shared_hosts
    elif not spec.file_path:
        # The object names the host if the trigger needs nothing else to be whole.
        unsettled = bind_offline(load(trigger.type).settings_type, trigger, own).errors
        use.has_users_host |= bool(unsettled) or named_hosts(trigger, own) != frozenset()


def _annotated_hosts(document: Document) -> list[str] | None:
    annotations = mapping_at(document.manifest, "metadata.annotations")
    if not isinstance(annotations.get(OPTIONS_ANNOTATION), str):
        return None
    try:
        hosts = value_at(read_options(annotations), "allowedHosts")
    except SpecError:
        return None
    return list(map(str, hosts)) if isinstance(hosts, list) else None


def _unlimited(document: Document, use: HostUse) -> Problem:
    hosts = sorted(use.hosts) + ["HOST"] * use.has_unknown_host
    annotations = mapping_at(document.manifest, "metadata.annotations")
    lines = lines_to_add(document.group, hosts)
    if document.group == KEDA.name and OPTIONS_ANNOTATION in annotations:
        lines = f"`{_line(hosts)}` to the annotation {OPTIONS_ANNOTATION}"
    unknown = ", with each host that these files do not show for HOST" * use.has_unknown_host
    grant = f"{{clusterAuthentications: [{document.name}], hosts: {json.dumps(hosts)}}}"
    return Problem(
        "spec",
        f"the operator sends these values to no host that a trigger names; add {lines}{unknown},"
        f" or the grant `{grant}` to the operator's policy{use.advice}",
    )
