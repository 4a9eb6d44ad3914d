"""Whether a trigger could connect, with the Secrets and variables that the files show."""

from __future__ import annotations

import json
import re

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.manifests.problems import Problem
from jobtide.tools.validate.credentials import FileCredentials, UnknownError, run_sync
from jobtide.tools.validate.inventory import OPERATOR_NAMESPACES, Inventory
from jobtide.triggers.binding import Bound
from jobtide.triggers.settings import CloudLogin, all_fields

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
        if not errors and (problem := _LoginCheck(trigger, credentials, bound).problem()):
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


class _LoginCheck:
    """Whether a trigger has a whole way to sign in. The settings alone cannot tell that of a cloud.

    These are the rules of `auth`. A value that is unknown is None, and gets the benefit.
    """

    def __init__(self, trigger: TriggerSpec, credentials: FileCredentials, bound: Bound) -> None:
        self._trigger, self._credentials, self._bound = trigger, credentials, bound
        identity = credentials.spec and credentials.spec.pod_identity
        self._cloud = identity.provider.partition("-")[0] if identity else ""

    def problem(self) -> Problem | None:
        """Its field is a key of the trigger's, or the name of a parameter."""
        if self._credentials.spec is None or self._credentials.spec.file_path:
            return None
        login = self._bound.settings.cloud_login(self._bound.given)
        if login is None or login.cloud == self._cloud:
            return self._certificate()
        if login.cloud == "aws":
            return self._aws() or self._certificate()
        return self._gcp() if login.cloud == "gcp" else self._azure(login)

    def _parameter(self, name: str) -> str | None:
        try:
            return run_sync(self._credentials.parameter(name))
        except UnknownError:
            return None

    def _variable(self, key: str) -> str | None:
        name = self._trigger.metadata.get(key, "")
        try:
            return name and run_sync(self._credentials.env(name))
        except UnknownError:
            return None

    def _aws(self) -> Problem | None:
        metadata = self._trigger.metadata
        if metadata.get("identityOwner") == "operator" or self._parameter("awsRoleArn") != "":
            return None
        key_id = _first(self._parameter("awsAccessKeyID"), self._parameter("awsAccessKeyId"))
        own_id = _first(metadata.get("awsAccessKeyID", ""), self._variable("awsAccessKeyIDFromEnv"))
        secret = self._parameter("awsSecretAccessKey")
        own_secret = self._variable("awsSecretAccessKeyFromEnv")
        if (key_id, own_id, secret, own_secret) == ("",) * 4:
            return Problem(
                "awsAccessKeyID",
                "there are no AWS credentials; give podIdentity.provider: aws, or awsAccessKeyID"
                " and awsSecretAccessKey as parameters or …FromEnv",
            )
        if key_id == own_id == "":
            return Problem("awsAccessKeyID", "awsSecretAccessKey needs it, given the same way")
        if (own_secret if key_id == "" else secret) == "":
            return Problem("awsSecretAccessKey", "awsAccessKeyID needs it, given the same way")
        return None

    def _gcp(self) -> Problem | None:
        key = _first(
            self._parameter("GoogleApplicationCredentials"), self._variable("credentialsFromEnv")
        )
        if key is None or (not key and self._variable("credentialsFromEnvFile") != ""):
            return None
        if not key:
            return Problem(
                "credentials",
                "there are no Google credentials; give podIdentity.provider: gcp, the parameter"
                " GoogleApplicationCredentials, or a variable named by credentialsFromEnv",
            )
        try:
            json.loads(key)
        except (ValueError, RecursionError):
            return Problem("credentials", "are not JSON; use a service account's key file whole")
        return None

    def _azure(self, login: CloudLogin) -> Problem | None:
        key = login.key
        given = self._parameter(key), self._variable(f"{key}FromEnv")
        if None in given:
            return None
        if not any(given):
            return Problem(key, "is required, unless podIdentity.provider is azure-workload")
        return Problem(key, login.fault) if login.fault else None

    def _certificate(self) -> Problem | None:
        fields = all_fields(type(self._bound.settings))
        halves = {f.names[0]: f.names for f in fields if f.names[0] in ("cert", "key")}
        missing = [k for k, names in halves.items() if _first(*map(self._parameter, names)) == ""]
        if len(halves) == 2 and len(missing) == 1:
            return Problem(missing[0], "a client certificate needs both parameters, cert and key")
        return None


def _first(*values: str | None) -> str | None:
    """The first that is given, or that may be."""
    return next((value for value in values if value != ""), "")
