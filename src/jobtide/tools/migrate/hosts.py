"""KEDA sent a ClusterTriggerAuthentication to any host, and jobtide only to allowed ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.groups import JOBTIDE, KEDA
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.tools.migrate.change import Change
from jobtide.tools.validate.hosts import HostUse, host_problems, lines_to_add
from jobtide.tools.validate.inventory import Inventory
from jobtide.triggers.check import named_hosts

_KIND = "ClusterTriggerAuthentication"


def tell_hosts(changes: Sequence[Change]) -> None:
    """`changes` has every object in the files, since a host may be in a Secret."""
    after = {Document(c.manifest, c.document.source, c.document.node): c for c in changes}
    inventory = Inventory(after, "")
    triggers = [(document, t) for document, c in after.items() if c.edits for t in c.triggers]
    for document, problem, _ in host_problems(triggers, inventory):
        after[document].tell(problem.field, problem.message, "warning")

    used: set[Document] = set()
    absent: defaultdict[str, HostUse] = defaultdict(HostUse)
    first_users: dict[str, tuple[Change, str]] = {}
    for user, trigger in triggers:
        if not (ref := trigger.auth):
            continue
        if found := inventory.authentication(user, ref):
            used.add(found)
        elif ref.kind == _KIND and not inventory.has_authentication(user, ref):
            first_users.setdefault(ref.name, (after[user], f"{trigger.field}.authenticationRef"))
            absent[ref.name].add(trigger, named_hosts(trigger, ()) or ())
    for name, (change, field) in first_users.items():
        listed = sorted(absent[name].hosts) or ["HOST"]
        message = (
            f"{name} is not in these files. Unless it names the host itself or holds no values,"
            f" give it {lines_to_add(JOBTIDE.name, listed)}, or under {KEDA.name}"
            f" {lines_to_add(KEDA.name, listed)}{absent[name].advice}"
        )
        change.tell(field, message, "warning")
    for document, change in after.items():
        if change.edits and document.kind == _KIND and document not in used:
            spec = Checker().convert(document.manifest.get("spec"), AuthenticationSpec, "")
            if spec and spec.shares_values and spec.allowed_hosts is None:
                message = (
                    "these files do not show who uses it. For the hosts that its users name, add"
                    f" {lines_to_add(JOBTIDE.name, ['HOST'])}"
                )
                change.tell("spec", message, "warning")
