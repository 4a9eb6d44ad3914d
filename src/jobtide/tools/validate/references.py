"""Whether what an object names exists: authentication, keys of Secrets, and variables."""

from __future__ import annotations

import msgspec

from jobtide.api.authentication import PARAMETER_LISTS
from jobtide.api.triggers import AuthRef, TriggerSpec
from jobtide.manifests.fields import Checker, nearest, shown
from jobtide.manifests.files import Document
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at
from jobtide.tools.validate.hosts import further_hosts
from jobtide.tools.validate.inventory import Inventory
from jobtide.tools.validate.pod import POD, container_of, worker_name
from jobtide.triggers.catalog import load
from jobtide.triggers.check import check_trigger, named_hosts
from jobtide.triggers.settings import A, E, all_fields

_DATA_KINDS = {"secret": "Secret", "configMap": "ConfigMap"}


class ReferenceCheck:
    """A Secret or ConfigMap that is not in the files is no fault: few repositories hold them."""

    def __init__(self, document: Document, inventory: Inventory, check: Checker) -> None:
        self._document = document
        self._inventory = inventory
        self._check = check

    def check_authentication(self) -> None:
        spec = mapping_at(self._document.manifest, "spec")
        for prefix, kind in _DATA_KINDS.items():
            for path, ref in entries(spec, "spec", f"{prefix}TargetRef"):
                self._check_key(path, kind, ref)

    def check_environment(self) -> None:
        pod = mapping_at(self._document.manifest, POD)
        for path, container in entries(pod, POD, "containers", "initContainers"):
            for field, variable in entries(container, path, "env"):
                for prefix, kind in _DATA_KINDS.items():
                    source = f"valueFrom.{prefix}KeyRef"
                    if not (ref := mapping_at(variable, source)).get("optional"):
                        self._check_key(f"{field}.{source}", kind, ref)

    def check_trigger(self, trigger: TriggerSpec) -> None:
        """The trigger's type must be installed."""
        self._check_variables(trigger)
        if not trigger.auth:
            return
        path = f"{trigger.field}.authenticationRef"
        named = f"{trigger.auth.kind} {trigger.auth.name}"
        if not self._inventory.has_authentication(self._document, trigger.auth):
            fix = "add it, or make sure that the cluster has it"
            if trigger.auth.kind.startswith("Cluster") and (hosts := named_hosts(trigger, ())):
                fix += f"; its allowedHosts or a grant must cover {', '.join(sorted(hosts))}"
                fix += further_hosts(trigger)
            self._check.warn(path, f"these files have no {named} that this object can use; {fix}")
        found = self._inventory.authentication(self._document, trigger.auth)
        spec = mapping_at(found and found.manifest, "spec")
        if not found or spec.get("filePath") or spec.get("oauth2"):
            return
        given = {text_at(entry, "parameter") for _, entry in entries(spec, "", *PARAMETER_LISTS)}
        for field in all_fields(load(trigger.type).settings_type):
            name = field.names[0]
            if A not in field.key.places or not given.isdisjoint(field.names):
                continue
            if miscased := next((p for p in sorted(given) if p.lower() == name.lower()), None):
                self._check.warn(path, f"{named} gives {miscased}, which is not read; write {name}")
            if field.required and not any(map(trigger.metadata.get, field.metadata_names)):
                self._check.error(path, f"{named} does not give the parameter {name}; add it there")

    def check_event_grid(self, auth: AuthRef) -> None:
        path, named = "spec.authenticationRef", f"{auth.kind} {auth.name}"
        if not self._inventory.has_authentication(self._document, auth):
            fix = "add it, or make sure that the cluster has it"
            self._check.warn(path, f"these files have no {named} that this object can use; {fix}")
        found = self._inventory.authentication(self._document, auth)
        spec = mapping_at(found and found.manifest, "spec")
        given = {text_at(entry, "parameter") for _, entry in entries(spec, "", *PARAMETER_LISTS)}
        has_identity = text_at(spec, "podIdentity.provider") == "azure-workload"
        if found and not (has_identity or spec.get("filePath") or "accessKey" in given):
            fix = "add that parameter there, or podIdentity.provider: azure-workload"
            self._check.error(path, f"{named} gives no accessKey; {fix}")

    def _check_key(self, path: str, kind: str, ref: Manifest) -> None:
        name, key = text_at(ref, "name"), text_at(ref, "key")
        keys = self._inventory.keys(self._document, kind, name)
        if key and keys and key not in keys:
            fix = nearest(key, keys) or "; add it there"
            self._check.error(f"{path}.key", f"{kind} {name} has no key {shown(key)}{fix}")

    def _check_variables(self, trigger: TriggerSpec) -> None:
        variables = self._variables()
        self._explain_variable_names(trigger, variables or set())
        for key, name in trigger.metadata.items():
            if variables is None or not key.endswith("FromEnv") or name.strip() in {"", *variables}:
                continue
            rest = {other: value for other, value in trigger.metadata.items() if other != key}
            without, _ = check_trigger(msgspec.structs.replace(trigger, metadata=rest), local=True)
            is_needed = set(without) - set(check_trigger(trigger, local=True)[0])
            # The value is not shown: people put the secret itself here.
            fix = nearest(name, variables) or "; add it to the container's env"
            report = self._check.error if is_needed else self._check.warn
            report(f"{trigger.field}.metadata.{key}", f"names no variable of the worker{fix}")

    def _explain_variable_names(self, trigger: TriggerSpec, variables: set[str]) -> None:
        """KEDA 1.x read `host: NAME` as a variable, and manifests still write it so."""
        for field in all_fields(load(trigger.type).settings_type):
            for key in field.names:
                if E in field.key.places and trigger.metadata.get(key) in variables - {""}:
                    self._check.warn(
                        f"{trigger.field}.metadata.{key}",
                        f"names a variable of the worker; to use its value, write {key}FromEnv",
                    )

    def _variables(self) -> set[str] | None:
        """The names in the worker's environment, or None if they are not all known."""
        user = self._document
        worker = container_of(self._inventory.pod(user), worker_name(user.manifest))
        if worker is None:
            return None
        names = {text_at(variable, "name") for _, variable in entries(worker, "", "env")}
        for _, source in entries(worker, "", "envFrom"):
            for prefix, kind in _DATA_KINDS.items():
                if ref := mapping_at(source, f"{prefix}Ref"):
                    keys = self._inventory.keys(self._document, kind, text_at(ref, "name"))
                    if keys is None:
                        return None
                    names.update(text_at(source, "prefix") + key for key in keys)
        return names
