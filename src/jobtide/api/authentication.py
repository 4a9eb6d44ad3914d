"""The spec of a TriggerAuthentication or ClusterTriggerAuthentication."""

from __future__ import annotations

from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
from msgspec import field

from jobtide.manifests.shapes import Fields, doc

_STORES = ("hashiCorpVault", "azureKeyVault", "gcpSecretManager", "awsSecretManager")
_LISTS = ("env", "configMapTargetRef", "secretTargetRef", "boundServiceAccountToken")
PARAMETER_LISTS = (*_LISTS, *(f"{store}.secrets" for store in _STORES))
"""The lists in a spec whose entries each give one `parameter`."""

Parameter = Annotated[str, doc("The trigger's key that gets the value.")]


class KeyRef(Fields, frozen=True):
    name: Annotated[str, doc("The name of a Secret.")]
    key: Annotated[str, doc("The key in that Secret.")]


class ValueFrom(Fields, frozen=True):
    secret_key_ref: Annotated[KeyRef, doc("One key of a Secret.")]


class SecretValue(Fields, frozen=True):
    value_from: Annotated[ValueFrom, doc("Where the value is kept.")]


class TargetRef(Fields, frozen=True):
    parameter: Parameter
    name: Annotated[str, doc("The name of the Secret or ConfigMap.")]
    key: Annotated[str, doc("The key in it.")]


class EnvRef(Fields, frozen=True):
    parameter: Parameter
    name: Annotated[str, doc("The name of the variable.")]
    container_name: Annotated[str, doc("By default, the first container.")] = ""


class BoundToken(Fields, frozen=True):
    parameter: Parameter
    service_account_name: Annotated[str, doc("The ServiceAccount that the token is for.")]


class PodIdentity(Fields, frozen=True):
    provider: Annotated[
        Literal["none", "aws", "aws-eks", "azure-workload", "gcp"], doc("The cloud.")
    ]
    identity_id: Annotated[str, doc("Azure: the client ID to sign in as.")] = ""
    identity_tenant_id: Annotated[str, doc("Azure: the tenant, if it is not the operator's.")] = ""
    identity_authority_host: Annotated[str, doc("Azure: where that tenant signs in.")] = ""
    role_arn: Annotated[str, doc("AWS: the role to assume.")] = ""
    external_id: Annotated[str, doc("AWS: the role's external ID.")] = field(
        default="", name="externalID"
    )
    identity_owner: Annotated[
        Literal["keda", "workload"] | None,
        doc("AWS: `workload` assumes the role of the Job's ServiceAccount."),
    ] = None


class VaultCredential(Fields, frozen=True):
    token: Annotated[str, doc("A Vault token.")] = ""
    service_account: Annotated[str, doc("A token file on the operator.")] = ""
    service_account_name: Annotated[str, doc("A ServiceAccount in the ScaledJob's namespace.")] = ""


class PkiData(Fields, frozen=True):
    common_name: Annotated[str, doc("The certificate's common name.")] = ""
    alt_names: Annotated[str, doc("Its other DNS names, separated by commas.")] = ""
    ip_sans: Annotated[str, doc("Its IP addresses, separated by commas.")] = ""
    uri_sans: Annotated[str, doc("Its URIs, separated by commas.")] = ""
    other_sans: Annotated[str, doc("Its other names, as Vault writes them.")] = ""
    ttl: Annotated[str, doc("How long it lasts, such as 24h.")] = ""
    format: Annotated[str, doc("Its encoding, such as pem.")] = ""


class VaultSecret(Fields, frozen=True):
    parameter: Parameter
    path: Annotated[str, doc("The secret's path in Vault's API.")]
    key: Annotated[str, doc("The key in that secret.")]
    type: Annotated[
        Literal["", "secret", "secretV2", "pki"], doc("The kind of secrets engine.")
    ] = ""
    pki_data: Annotated[PkiData | None, doc("For pki: the certificate to ask for.")] = None


class HashiCorpVault(Fields, frozen=True):
    address: Annotated[str, doc("Vault's URL.")]
    authentication: Annotated[Literal["token", "kubernetes"], doc("How to sign in.")]
    secrets: Annotated[tuple[VaultSecret, ...], doc("The parameters to read.")]
    namespace: Annotated[str, doc("A namespace of Vault Enterprise.")] = ""
    credential: Annotated[VaultCredential | None, doc("What to sign in with.")] = None
    role: Annotated[str, doc("For kubernetes: the role to sign in as.")] = ""
    mount: Annotated[str, doc("For kubernetes: the path of that auth method.")] = ""


class AzureSecret(Fields, frozen=True):
    parameter: Parameter
    name: Annotated[str, doc("The secret's name.")]
    version: Annotated[str, doc("Its version. Default: the latest.")] = ""


class AzureCredentials(Fields, frozen=True):
    client_id: Annotated[str, doc("The application's client ID.")]
    tenant_id: Annotated[str, doc("Its tenant.")]
    client_secret: Annotated[SecretValue, doc("Its secret.")]


class AzureCloud(Fields, frozen=True):
    type: Annotated[str, doc("The cloud's name, or Private.")]
    key_vault_resource_url: Annotated[
        str, doc("For Private: the resource that tokens are for.")
    ] = field(default="", name="keyVaultResourceURL")
    active_directory_endpoint: Annotated[str, doc("For Private: where to sign in.")] = ""


class AzureKeyVault(Fields, frozen=True):
    vault_uri: Annotated[str, doc("The vault's URL.")]
    secrets: Annotated[tuple[AzureSecret, ...], doc("The parameters to read.")]
    credentials: Annotated[AzureCredentials | None, doc("An application's keys.")] = None
    pod_identity: Annotated[PodIdentity | None, doc("Sign in without keys.")] = None
    cloud: Annotated[AzureCloud | None, doc("Default: the cloud of vaultUri.")] = None


class GcpSecret(Fields, frozen=True):
    parameter: Parameter
    id: Annotated[str, doc("The secret's ID.")]
    version: Annotated[str, doc("Its version. Default: the latest.")] = ""


class GcpCredentials(Fields, frozen=True):
    client_secret: Annotated[SecretValue, doc("A service account's JSON key.")]


class GcpSecretManager(Fields, frozen=True):
    secrets: Annotated[tuple[GcpSecret, ...], doc("The parameters to read.")]
    credentials: Annotated[GcpCredentials | None, doc("A service account.")] = None
    pod_identity: Annotated[PodIdentity | None, doc("Sign in without keys.")] = None


class AwsSecret(Fields, frozen=True):
    parameter: Parameter
    name: Annotated[str, doc("The secret's name or ARN.")]
    version_id: Annotated[str, doc("One version of it.")] = ""
    version_stage: Annotated[str, doc("A stage, such as AWSPREVIOUS.")] = ""
    secret_key: Annotated[str, doc("Take this key of a JSON secret.")] = ""


class AwsCredentials(Fields, frozen=True):
    access_key: Annotated[SecretValue, doc("The access key's ID.")]
    access_secret_key: Annotated[SecretValue, doc("The secret access key.")]
    access_token: Annotated[SecretValue | None, doc("A session token.")] = None


class AwsSecretManager(Fields, frozen=True):
    secrets: Annotated[tuple[AwsSecret, ...], doc("The parameters to read.")]
    credentials: Annotated[AwsCredentials | None, doc("Keys to sign in with.")] = None
    pod_identity: Annotated[PodIdentity | None, doc("Sign in without keys.")] = None
    region: Annotated[str, doc("The secrets' region.")] = ""


class OAuth2(Fields, frozen=True):
    client_id: Annotated[str, doc("The client's ID.")]
    token_url: Annotated[str, doc("Where tokens are issued.")]
    type: Annotated[Literal["clientCredentials"], doc("The grant.")] = "clientCredentials"
    client_secret: Annotated[SecretValue | None, doc("The client's secret.")] = None
    scopes: Annotated[tuple[str, ...], doc("The scopes to ask for.")] = ()
    token_url_params: Annotated[dict[str, str], doc("More fields of the request.")] = field(
        default_factory=dict
    )

    def parameters(self) -> dict[str, str | SecretValue]:
        values: dict[str, str | SecretValue | None] = {
            "oauthTokenURI": self.token_url,
            "clientID": self.client_id,
            "clientSecret": self.client_secret,
            "scopes": ",".join(self.scopes),
            "endpointParams": urlencode(sorted(self.token_url_params.items())),
        }
        return {name: value for name, value in values.items() if value}


class AuthenticationSpec(Fields, frozen=True):
    """Where a trigger's credentials come from."""

    pod_identity: Annotated[
        PodIdentity | None, doc("Use the operator's cloud identity, if its policy grants that.")
    ] = None
    env: Annotated[tuple[EnvRef, ...], doc("Parameters from the Job's environment.")] = ()
    file_path: Annotated[
        str, doc("Cluster kind only: a JSON file that replaces all other parameters.")
    ] = ""
    config_map_target_ref: Annotated[tuple[TargetRef, ...], doc("Parameters from ConfigMaps.")] = ()
    secret_target_ref: Annotated[tuple[TargetRef, ...], doc("Parameters from Secrets.")] = ()
    hashi_corp_vault: Annotated[HashiCorpVault | None, doc("Parameters from Vault.")] = None
    azure_key_vault: Annotated[AzureKeyVault | None, doc("Parameters from Key Vault.")] = None
    gcp_secret_manager: Annotated[GcpSecretManager | None, doc("Parameters from Google.")] = None
    aws_secret_manager: Annotated[AwsSecretManager | None, doc("Parameters from AWS.")] = None
    bound_service_account_token: Annotated[
        tuple[BoundToken, ...], doc("Parameters that are ServiceAccount tokens.")
    ] = ()
    oauth2: Annotated[
        OAuth2 | None, doc("An OAuth client, given to the trigger as parameters.")
    ] = None
    allowed_namespaces: Annotated[
        tuple[str, ...] | None,
        doc("Patterns for the namespaces that may use this object. Unset: all."),
    ] = None
    allowed_hosts: Annotated[
        tuple[str, ...] | None,
        doc(
            "Patterns for the hosts that its credentials may go to. Unset: all, but"
            " for the cluster kind only those that it names itself or that the policy grants."
        ),
    ] = None

    @property
    def shares_values(self) -> bool:
        """Whether it holds values of its own. The worker's variables and identities are not."""
        refs = (
            self.config_map_target_ref,
            self.secret_target_ref,
            self.bound_service_account_token,
        )
        return any((self.file_path, self.oauth2, *refs, *self._stores))

    @property
    def _stores(self) -> list[HashiCorpVault | AzureKeyVault | GcpSecretManager | AwsSecretManager]:
        clouds = (self.azure_key_vault, self.gcp_secret_manager, self.aws_secret_manager)
        return [store for store in (self.hashi_corp_vault, *clouds) if store]

    @property
    def longest_list(self) -> int:
        lists = (*msgspec.structs.astuple(self), *(store.secrets for store in self._stores))
        return max(len(entries) for entries in lists if isinstance(entries, tuple))

    def parameters(self) -> frozenset[str]:
        """The names of its own values, so none from `env`. A `filePath` may give any besides."""
        refs = (*self.config_map_target_ref, *self.secret_target_ref)
        return frozenset(
            [ref.parameter for ref in refs]
            + [token.parameter for token in self.bound_service_account_token]
            + [secret.parameter for store in self._stores for secret in store.secrets]
            + list(self.oauth2.parameters() if self.oauth2 else ())
        )
