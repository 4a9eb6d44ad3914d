"""AWS keys, assumed roles, and AWS Secrets Manager."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import msgspec
from aiobotocore.config import AioConfig
from aiobotocore.httpsession import AIOHTTPSession
from aiobotocore.session import get_session
from botocore import UNSIGNED
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from jobtide.api.authentication import AwsSecret, AwsSecretManager, PodIdentity
from jobtide.auth.cache import CacheHandle, Fetched, Unavailable
from jobtide.auth.clouds import aws_host, is_aws_region, own_aws_region
from jobtide.auth.credentials import AuthError, AwsKeys, Credentials
from jobtide.auth.files import read_file
from jobtide.auth.objects import account_annotation, read_secret
from jobtide.auth.tenant import Tenant

_ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
# The SDK renews its keys ten minutes before they expire, so a copy is good for that long.
_OWN_KEYS_GOOD_FOR_S = 540


@cache
def _session() -> Any:
    """Shared, since each session loads its own copy of the service models."""
    session = get_session()
    if region := own_aws_region():
        # botocore itself reads only AWS_DEFAULT_REGION.
        session.set_config_variable("region", region)
    # Made now, since later it would take the region of the last client, which a tenant chooses.
    providers = session.get_component("credential_provider")
    # The SDK would ask HTTP_PROXY for the node's keys, and has no setting against that.
    providers.get_provider("iam-role")._role_fetcher._session = SimpleNamespace(
        acquire=partial(
            AIOHTTPSession, timeout=session.get_config_variable("metadata_service_timeout")
        )
    )
    return session


class _Role(msgspec.Struct, frozen=True):
    arn: str = ""
    """Empty for the operator's own identity."""
    external_id: str = ""


async def trigger_keys(
    handle: CacheHandle,
    tenant: Tenant,
    credentials: Credentials,
    identity: PodIdentity,
    metadata: Mapping[str, str],
    region: str,
    host: str,
) -> AwsKeys:
    if identity.provider == "aws":
        arn = await _identity_role(handle, tenant, identity)
        role = _Role(arn or await credentials.parameter("awsRoleArn"), identity.external_id)
    elif metadata.get("identityOwner") == "operator":
        role, tenant = (
            _Role(),
            tenant if identity.provider == "aws-eks" else tenant.namespace_only(),
        )
    elif arn := await (
        _workload_role(handle, tenant)
        if identity.provider == "aws-eks"
        else credentials.parameter("awsRoleArn")
    ):
        role = _Role(arn)
    else:
        return await _static_keys(credentials, metadata)
    _require(tenant, role, host)
    return await _keys(handle, role, region)


async def stored_secret(
    handle: CacheHandle, tenant: Tenant, manager: AwsSecretManager, secret: AwsSecret
) -> str:
    region = _region(manager.region)
    who: _Role | AwsKeys
    if (identity := manager.pod_identity) and identity.provider == "aws":
        who = _Role(await _identity_role(handle, tenant, identity), identity.external_id)
        _require(tenant, who, aws_host("secretsmanager", region))
    elif given := manager.credentials:
        refs = filter(None, (given.access_key, given.access_secret_key, given.access_token))
        who = AwsKeys(*[await read_secret(handle, tenant.object_namespace, ref) for ref in refs])
        if not (who.access_key_id and who.secret_access_key):
            raise AuthError("credentials.accessKey or credentials.accessSecretKey is empty")
    else:
        raise AuthError("give `credentials`, or podIdentity.provider: aws")
    return await handle.get(_fetch_secret, who, region, secret)


async def _static_keys(credentials: Credentials, metadata: Mapping[str, str]) -> AwsKeys:
    parameter = credentials.parameter

    async def from_env(key: str) -> str:
        name = metadata.get(f"{key}FromEnv")
        return await credentials.env(name) if name else ""

    if key_id := await parameter("awsAccessKeyID") or await parameter("awsAccessKeyId"):
        secret, token = await parameter("awsSecretAccessKey"), await parameter("awsSessionToken")
    elif key_id := metadata.get("awsAccessKeyID", "").strip() or await from_env("awsAccessKeyID"):
        secret, token = await from_env("awsSecretAccessKey"), ""
    else:
        raise AuthError(
            "no AWS credentials; give podIdentity.provider: aws, or awsAccessKeyID and"
            " awsSecretAccessKey as parameters or …FromEnv"
        )
    if not secret:
        raise AuthError("awsAccessKeyID needs awsSecretAccessKey, given the same way")
    return AwsKeys(key_id, secret, token)


async def _identity_role(handle: CacheHandle, tenant: Tenant, identity: PodIdentity) -> str:
    if identity.identity_owner != "workload":
        return identity.role_arn
    if identity.role_arn:
        raise AuthError("podIdentity has both roleArn and identityOwner: workload; keep one")
    if arn := await _workload_role(handle, tenant):
        return arn
    raise AuthError(f"the Job's ServiceAccount has no annotation {_ROLE_ANNOTATION}")


async def _workload_role(handle: CacheHandle, tenant: Tenant) -> str:
    account = tenant.owner.service_account
    return await account_annotation(handle, tenant.owner.ref.namespace, account, _ROLE_ANNOTATION)


def _require(tenant: Tenant, role: _Role, host: str) -> None:
    # Web identity can assume the operator's own role too, which `roles: ["*"]` must not grant.
    if role.arn in ("", os.getenv("AWS_ROLE_ARN")):
        tenant.require("identities", "aws", host)
    else:
        tenant.require("roles", role.arn, host)


def _region(given: str) -> str:
    """All that a tenant can choose of the hosts that the SDK connects to."""
    if not is_aws_region(region := given or own_aws_region()):
        raise AuthError(f"{region[:80]!r} is not an AWS region; use one such as eu-west-1")
    return region


async def _keys(handle: CacheHandle, role: _Role, region: str) -> AwsKeys:
    if role.arn:
        return await handle.get(_fetch_role_keys, role, _region(region), quiet=True)
    return await handle.get(_fetch_own_keys, quiet=True)


async def _fetch_own_keys(handle: CacheHandle) -> Fetched[AwsKeys]:
    try:
        if (own := await _session().get_credentials()) is None:
            raise Unavailable(
                "the operator has no AWS identity; give its ServiceAccount an IAM role"
            )
        keys = await own.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise _refusal("the operator's AWS identity", error) from None
    return Fetched(
        AwsKeys(keys.access_key, keys.secret_key, keys.token or ""), _OWN_KEYS_GOOD_FOR_S
    )


async def _fetch_role_keys(handle: CacheHandle, role: _Role, region: str) -> Fetched[AwsKeys]:
    request = {"RoleArn": role.arn, "RoleSessionName": "jobtide"}
    what, reply = f"assuming {role.arn}", None
    if file := os.getenv("AWS_WEB_IDENTITY_TOKEN_FILE"):
        # A role may trust the operator's ServiceAccount directly, or else its role.
        with suppress(AuthError):
            web = request | {"WebIdentityToken": await read_file(file)}
            reply = await _call(
                handle, None, region, "sts.assume_role_with_web_identity", web, what
            )
    if reply is None:
        own = await _keys(handle, _Role(), region)
        request["ExternalId"] = role.external_id
        reply = await _call(handle, own, region, "sts.assume_role", request, what)
    issued = reply["Credentials"]
    keys = AwsKeys(issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"])
    return Fetched(keys, issued["Expiration"].timestamp() - time.time())


async def _fetch_secret(
    handle: CacheHandle, who: _Role | AwsKeys, region: str, secret: AwsSecret
) -> Fetched[str]:
    keys = who if isinstance(who, AwsKeys) else await _keys(handle, who, region)
    what = f"secret {secret.name!r}"
    request = {
        "SecretId": secret.name,
        "VersionId": secret.version_id,
        "VersionStage": secret.version_stage,
    }
    reply = await _call(handle, keys, region, "secretsmanager.get_secret_value", request, what)
    value = reply.get("SecretString")
    if value is None:
        raise AuthError(f"{what} is binary; store it as text")
    if secret.secret_key:
        try:
            value = msgspec.json.decode(value, type=dict[str, Any])[secret.secret_key]
        except (msgspec.DecodeError, KeyError):
            raise AuthError(f"{what} is not JSON with the key {secret.secret_key!r}") from None
    # RDS writes `port` as a number.
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return Fetched(text, refresh_s=handle.cache.policy.refresh_s)


async def _call(
    handle: CacheHandle,
    keys: AwsKeys | None,
    region: str,
    action: str,
    request: Mapping[str, str],
    what: str,
) -> Any:
    service, method = action.split(".")
    timeout_s = handle.cache.policy.timeout_s
    config = AioConfig(
        connect_timeout=timeout_s,
        read_timeout=timeout_s,
        retries={"total_max_attempts": 1},
        signature_version=None if keys else UNSIGNED,
    )
    try:
        async with _session().create_client(
            service,
            region_name=region,
            config=config,
            aws_access_key_id=keys and keys.access_key_id,
            aws_secret_access_key=keys and keys.secret_access_key,
            aws_session_token=(keys and keys.session_token) or None,
        ) as client:
            return await getattr(client, method)(**{k: v for k, v in request.items() if v})
    except (BotoCoreError, ClientError) as error:
        raise _refusal(what, error) from None


def _refusal(what: str, error: Any) -> AuthError:
    """Names the error's code only, since the SDK's messages quote requests and replies."""
    if isinstance(error, ParamValidationError):
        return AuthError(f"{what}: a name, version or ID is not in the form that AWS takes")
    if not isinstance(error, ClientError):
        return Unavailable(f"{what}: {type(error).__name__}")
    code = re.sub(r"\W", "", error.response.get("Error", {}).get("Code") or "")[:64]
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    passing = status >= 500 or status == 429 or "Throttl" in code
    return (Unavailable if passing else AuthError)(f"{what}: {code or f'HTTP {status}'}")
