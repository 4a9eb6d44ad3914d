"""A NATS server in operator mode, where an account's ID is a public key and not its name."""

import base64
import binascii
import json

import nats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.brokers import NatsServer

UNLIMITED = dict.fromkeys(("subs", "data", "payload"), -1)
JETSTREAM = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)


class Identity:
    """An NKey, whose public form starts with the first letter of its kind."""

    def __init__(self, kind, name):
        self.kind, self.name, self.key = kind, name, Ed25519PrivateKey.generate()
        raw = bytes([(ord(kind[0]) - ord("a")) << 3]) + self.key.public_key().public_bytes_raw()
        self.id = base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode()

    def issue(self, subject, **claims):
        """A JWT."""
        body = {"iss": self.id, "sub": subject.id, "name": subject.name}
        body["nats"] = claims | {"type": subject.kind, "version": 2}
        parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, body)
        signed = b".".join(_encoded(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + _encoded(self.key.sign(signed))).decode()


class OperatedNats(NatsServer):
    def __init__(self, folder, names):
        operator, system = Identity("operator", "operator"), Identity("account", "system")
        self.accounts = [Identity("account", name) for name in names]
        limits = UNLIMITED | JETSTREAM | {"conn": -1}
        tokens = {each.id: operator.issue(each, limits=limits) for each in self.accounts}
        settings = {
            "operator": operator.issue(operator),
            "system_account": system.id,
            "resolver": "MEMORY",
            "resolver_preload": tokens | {system.id: operator.issue(system)},
        }
        (folder / "nats.conf").write_text(json.dumps(settings, indent=1))
        super().__init__(folder, "-c", folder / "nats.conf")

    async def fill(self, account, messages):
        """Gives the account the stream `work`, with the consumer `workers`."""
        user = Identity("user", "user")
        async with await nats.connect(
            self.url,
            user_jwt_cb=account.issue(user, **UNLIMITED).encode,
            signature_cb=lambda nonce: _encoded(user.key.sign(nonce.encode())),
        ) as client:
            jetstream = client.jetstream(timeout=30)
            await jetstream.add_stream(name="work")
            await jetstream.add_consumer("work", durable_name="workers")
            for _ in range(messages):
                await jetstream.publish("work", b"x")


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
