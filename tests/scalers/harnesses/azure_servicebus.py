"""A stand-in for Service Bus's management API."""

import base64
import hmac
import time
from typing import ClassVar
from urllib.parse import unquote, unquote_plus

from aiohttp import web

from tests.scalers.stand_in import StandIn

ATOM = 'xmlns="http://www.w3.org/2005/Atom"'
SCHEMAS = "http://schemas.microsoft.com/netservices"
KEY = "c2VjcmV0+a2V5/="


def entry(path, active):
    """With `active` None, as a throttled namespace sends it."""
    kind = "Subscription" if "/subscriptions/" in path else "Queue"
    counts = (
        f'<MessageCount>999</MessageCount><CountDetails xmlns:d2p1="{SCHEMAS}/2011/06/servicebus">'
        f"<d2p1:ActiveMessageCount>{active}</d2p1:ActiveMessageCount>"
        "<d2p1:DeadLetterMessageCount>7</d2p1:DeadLetterMessageCount></CountDetails>"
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

    async def start(self):
        await super().start()
        self.entities = {self.name: 0}
        self.wrong_password = {
            "connection": connection(self.port, "SharedAccessKeyName=manage;SharedAccessKey=no")
        }

    def accepts(self, request):
        """A signature covers the resource as it is written, and opens only what lies under it."""
        scheme, _, token = request.headers["Authorization"].partition(" ")
        if scheme == "Bearer":
            return token == "a-token"
        fields = dict(field.split("=", 1) for field in token.split("&"))
        signed = f"{fields['sr']}\n{fields['se']}".encode()
        signature = base64.b64encode(hmac.digest(KEY.encode(), signed, "sha256")).decode()
        resource = unquote(unquote_plus(fields["sr"]).split("://")[-1]).lower().rstrip("/")
        return (
            (fields["skn"], unquote_plus(fields["sig"])) == ("manage", signature)
            and int(fields["se"]) > time.time()
            and f"{request.host}{request.path}/".lower().startswith(f"{resource}/")
        )

    async def answer(self, request):
        if not self.accepts(request):
            raise web.HTTPUnauthorized
        path = request.path[1:]
        if path in self.entities:
            return xml(entry(path, self.entities[path]))
        if path == "$Resources/queues":
            names = [name for name in self.entities if "/subscriptions/" not in name]
        elif "/subscriptions" not in path:
            return xml(f'<feed {ATOM}><title type="text">Publicly Listed Services</title></feed>')
        elif not (names := [name for name in self.entities if name.startswith(f"{path}/")]):
            raise web.HTTPNotFound
        page = names[int(request.query["$skip"]) :][: min(int(request.query["$top"]), 100)]
        return xml(f"<feed {ATOM}>{''.join(entry(n, self.entities[n]) for n in page)}</feed>")

    def metadata(self, port):
        return {"queueName": self.name}

    def parameters(self, port):
        return {"connection": connection(port)}

    async def add(self, n):
        self.entities[self.name] += n
