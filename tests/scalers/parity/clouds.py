"""The clouds' token services, which give an operator what FakeCredentials gives a trigger.

They check nothing, and their requests are not compared, since operators keep tokens for a while.
"""

import functools
import json

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

TOKEN, AWS_KEY_ID, PROJECT = "a-token", "AKIDEXAMPLE", "a-project"
AZURE_ID = "11111111-2222-3333-4444-555555555555"
HOSTS = ("login.microsoftonline.com", "oauth2.googleapis.com", "127.0.0.1")


def environment(folder, port):
    """The operator's own identities. Its proxy, at `port`, is also Google's metadata server."""
    (folder / "token").write_text("a-federated-token")
    return {
        "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
        "AWS_SECRET_ACCESS_KEY": TOKEN,
        "AZURE_AUTHORITY_HOST": f"https://{HOSTS[0]}/",
        "AZURE_CLIENT_ID": AZURE_ID,
        "AZURE_TENANT_ID": AZURE_ID,
        "AZURE_FEDERATED_TOKEN_FILE": str(folder / "token"),
        "GCE_METADATA_HOST": f"127.0.0.1:{port}",
    }


def aws_keys(secret=TOKEN):
    return {"awsAccessKeyID": AWS_KEY_ID, "awsSecretAccessKey": secret}


@functools.cache
def google_key():
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    return json.dumps(
        {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "1",
            "private_key": pem,
            "client_email": f"scaler@{PROJECT}.iam.gserviceaccount.com",
            "token_uri": f"https://{HOSTS[1]}/token",
        }
    )


async def answer(request):
    tenant = f"https://{HOSTS[0]}/{request.path.split('/')[1]}"
    if request.path.endswith("/token"):
        reply = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}
    elif request.path.endswith("/openid-configuration"):
        reply = {
            "issuer": f"{tenant}/v2.0",
            "authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize",
            "token_endpoint": f"{tenant}/oauth2/v2.0/token",
        }
    elif request.path.endswith("/discovery/instance"):
        tenant = request.query["authorization_endpoint"].partition("/oauth2/")[0]
        reply = {"tenant_discovery_endpoint": f"{tenant}/v2.0/.well-known/openid-configuration"}
    elif request.path.endswith("/project/project-id"):
        return web.Response(text=PROJECT, headers={"Metadata-Flavor": "Google"})
    else:
        raise web.HTTPNotFound
    return web.json_response(reply, headers={"Metadata-Flavor": "Google"})
