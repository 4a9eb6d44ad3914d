"""Whether a trigger could connect, with the Secrets and variables that the files show."""

from __future__ import annotations

import re

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.tools.validate.credentials import FileCredentials
from jobtide.tools.validate.inventory import OPERATOR_NAMESPACES, Inventory
from jobtide.tools.validate.logins import LoginCheck

_BARE_NAME = re.compile(r"(?!localhost\Z)[a-z][a-z0-9-]*")


def check_connection(
    document: Document, trigger: TriggerSpec, inventory: Inventory, check: Checker, *, local: bool
) -> None:
    """The trigger's type must be installed. No message holds a value of a Secret."""
    credentials = FileCredentials(document, trigger, inventory)
    bound = credentials.bind()
    # A fault that is known already would be found again, in vaguer words.
    if not any(problem.field.startswith(f"{trigger.field}.") for problem in check.errors):
        errors = list(bound.errors)
        if not errors and (problem := LoginCheck(trigger, credentials, bound).problem()):
            found = check.warnings if problem.field in bound.unused else errors
            found.append(problem.under(f"{trigger.field}.metadata"))
        for problem in errors:
            origin = credentials.origins.get(problem.field.rpartition(".")[2])
            check.error(problem.field, problem.message + (f" ({origin})" if origin else ""))
    namespace = inventory.namespace_of(document)
    if local or namespace in OPERATOR_NAMESPACES:
        return
    is_cluster_wide = trigger.auth and trigger.auth.kind.startswith("Cluster")
    for host in sorted(bound.hosts - bound.shared_hosts if is_cluster_wide else bound.hosts):
        if _BARE_NAME.fullmatch(host):
            is_written = any(host in value.lower() for value in trigger.metadata.values())
            name = host if is_written else "NAME"
            check.warn(
                trigger.field,
                "the host is a bare name, which the operator looks up in its own namespace and not"
                f" in the worker's; write it as {name}.{namespace or 'NAMESPACE'}.svc",
            )
