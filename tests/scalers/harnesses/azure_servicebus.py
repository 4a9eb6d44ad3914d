"""A stand-in for Service Bus's management API."""

import base64
import hmac
import re
import time
from typing import ClassVar
from urllib.parse import unquote, unquote_plus

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

ATOM = 'xmlns="http://www.w3.org/2005/Atom"'
SCHEMAS = "http://schemas.microsoft.com/netservices"
OTHER_COUNTS = ("DeadLetter", "Scheduled", "Transfer", "TransferDeadLetter")
KEY = "c2VjcmV0+a2V5/="
PUBLIC = (
    f"Endpoint=sb://shop.servicebus.windows.net/;SharedAccessKeyName=manage;SharedAccessKey={KEY}"
)


def entry(path, active):
    """With `active` None, as a throttled namespace sends it."""
    kind = "Subscription" if "/subscriptions/" in path else "Queue"
    events = ("Created", "Updated", "Accessed")
    times = "".join(f"<{event}At>2025-01-01T00:00:00Z</{event}At>" for event in events)
    numbers = {"Active": active} | dict.fromkeys(OTHER_COUNTS, 7)
    details = "".join(
        f"<d2p1:{k}MessageCount>{n}</d2p1:{k}MessageCount>" for k, n in numbers.items()
    )
    counts = (
        f'<MessageCount>999</MessageCount><CountDetails xmlns:d2p1="{SCHEMAS}/2011/06/servicebus">'
        f"{details}</CountDetails>{times}"
    )
    return (
        f'<entry {ATOM}><title type="text">{path.rpartition("/subscriptions/")[2]}</title>'
        f'<content type="application/xml"><{kind}Description'
        f' xmlns="{SCHEMAS}/2010/10/servicebus/connect">{"" if active is None else counts}'
        f"</{kind}Description></content></entry>"
    )


def xml(text):
    return web.Response(text=text, content_type="application/atom+xml")


def connection(port, secret=f"SharedAccessKeyName=manage;SharedAccessKey={KEY}"):
    return f"Endpoint=sb://127.0.0.1:{port}/;{secret};UseDevelopmentEmulator=true"


class ServiceBus(StandIn):
    type = "azure-servicebus"
    wrong_password: ClassVar = {"key": "not-the-key"}
    parity_differences: ClassVar = {
        (
            "asks GET */news/*ubscriptions/",
            "asks GET */$Resources/",
        ): "The paths differ only in case.",
        "pod identity: only * sends signs in with": "The token follows the word Bearer.",
    }

    async def start(self):
        await super().start()
        self.entities = {self.name: 0}
        self.wrong_password = {
            "connection": connection(self.port, "SharedAccessKeyName=manage;SharedAccessKey=no")
        }

    def accepts(self, request):
        """A signature covers the resource as it is written, and opens only what lies under it."""
        scheme, _, token = request.headers["Authorization"].partition(" ")
        # Microsoft's Go SDK sends a pod identity's token with no scheme.
        if scheme != "SharedAccessSignature":
            return (token or scheme) == "a-token"
        fields = dict(field.split("=", 1) for field in token.split("&"))
        signed = f"{fields['sr']}\n{fields['se']}".encode()
        signature = base64.b64encode(hmac.digest(KEY.encode(), signed, "sha256")).decode()
        resource = (
            unquote(unquote_plus(fields["sr"]).split("://")[-1].split("?")[0]).lower().rstrip("/")
        )
        return (
            (fields["skn"], unquote_plus(fields["sig"])) == ("manage", signature)
            and int(fields["se"]) > time.time()
            and f"{request.host}{request.path}/".lower().startswith(f"{resource}/")
        )

    async def answer(self, request):
        if not self.accepts(request):
            raise web.HTTPUnauthorized
        path = re.sub("/Queues$|/Subscriptions", lambda found: found[0].lower(), request.path[1:])
        if path in self.entities:
            return xml(entry(path, self.entities[path]))
        if path == "$Resources/queues":
            names = [name for name in self.entities if "/subscriptions/" not in name]
        elif "/subscriptions" not in path:
            return xml(f'<feed {ATOM}><title type="text">Publicly Listed Services</title></feed>')
        elif not (names := [name for name in self.entities if name.startswith(f"{path}/")]):
            raise web.HTTPNotFound
        page = names[int(request.query.get("$skip", 0)) :][
            : min(int(request.query.get("$top", 100)), 100)
        ]
        return xml(f"<feed {ATOM}>{''.join(entry(n, self.entities[n]) for n in page)}</feed>")

    def metadata(self, port):
        return {"queueName": self.name}

    def parameters(self, port):
        return {"connection": connection(port)}

    async def add(self, n):
        self.entities[self.name] += n

    def parity_base(self):
        return Case("", {}, {"connection": PUBLIC})

    def parity_hosts(self):
        return {"shop.servicebus.windows.net": self.port}

    async def parity_cases(self):
        self.entities |= {"work-1": 4, "work-2": 7, "news/subscriptions/mail": 6}
        yield Case("activation", {"messageCount": 2, "activationMessageCount": 3})
        topic = {"queueName": None, "topicName": "news", "subscriptionName": "mail"}
        yield Case("subscription", topic)
        for operation in ("sum", "max", "avg"):
            yield Case(
                operation, {"queueName": "work-.*", "useRegex": True, "operation": operation}
            )
        yield Case("missing", {"queueName": "missing"}, fails=True)
        by_name = {"namespace": "shop"}
        yield Case("pod identity", by_name, {"connection": None}, identity="azure-workload")
