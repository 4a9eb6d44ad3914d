"""What the triggers that sign in to AWS have in common."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from yarl import URL

from jobtide.auth.clouds import is_aws_region
from jobtide.auth.credentials import AwsKeys
from jobtide.triggers import Key, Problem, Settings


class AwsCredentialSettings(Settings, frozen=True, kw_only=True):
    """Declared so that they are known keys. `Credentials.aws_keys` is what reads them."""

    identity_owner: Annotated[str, Key("With operator, use the operator's own AWS identity.")] = (
        "pod"
    )
    key_id: Annotated[str, Key("The ID of an AWS access key.", name="awsAccessKeyID")] = ""
    key_id_from_env: Annotated[
        str, Key("The worker's variable that holds that ID.", name="awsAccessKeyIDFromEnv")
    ] = ""
    aws_secret_access_key_from_env: Annotated[
        str, Key("The worker's variable that holds the secret key.")
    ] = ""


def region_problems(region: str, *, part_of_host: bool = False) -> Iterator[Problem]:
    """Servers that imitate AWS name their regions freely, unless one is `part_of_host`."""
    if not (is_aws_region(region) if part_of_host else re.fullmatch(r"[A-Za-z0-9-]+", region)):
        yield Problem("awsRegion", "use an AWS region such as eu-west-1")


def signed_headers(
    keys: AwsKeys,
    service: str,
    region: str,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes = b"",
) -> dict[str, str]:
    """`headers`, and those of Signature Version 4. Needs the library `botocore.auth`."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    # The service signs the path as it is sent, but encodes the query anew, and more strictly than
    # a URL needs. botocore does so only for `params`.
    sent = URL(url)
    request = AWSRequest(method, str(sent.with_query(None)), headers, body, [*sent.query.items()])
    SigV4Auth(_for_botocore(keys), service, region).add_auth(request)
    return dict(request.headers)


def msk_token(keys: AwsKeys, region: str) -> str:
    """What Amazon MSK takes as an OAUTHBEARER token: a presigned URL, which is never fetched."""
    from botocore.auth import SigV4QueryAuth
    from botocore.awsrequest import AWSRequest

    url = f"https://kafka.{region}.amazonaws.com/"
    request = AWSRequest("GET", url, params={"Action": "kafka-cluster:Connect"})
    SigV4QueryAuth(_for_botocore(keys), "kafka-cluster", region, expires=900).add_auth(request)
    signed = f"{request.prepare().url}&User-Agent=jobtide"
    return base64.urlsafe_b64encode(signed.encode()).decode().rstrip("=")


def _for_botocore(keys: AwsKeys) -> Any:
    from botocore.credentials import ReadOnlyCredentials

    return ReadOnlyCredentials(keys.access_key_id, keys.secret_access_key, keys.session_token)
