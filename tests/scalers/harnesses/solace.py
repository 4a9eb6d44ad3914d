"""A Solace broker's SEMP: the monitoring API of version 2, and `show client` of version 1."""

import base64
from fnmatch import fnmatchcase
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from aiohttp import web

from tests.scalers.stand_in import StandIn

VPN = "a vpn"
RATES = (
    "current-egress-rate-per-second",
    "average-egress-rate-per-minute",
    "current-egress-byte-rate-per-second",
    "average-egress-byte-rate-per-minute",
)


def failure(status, code=400):
    meta = {"error": {"code": 6, "description": "planted", "status": status}, "responseCode": code}
    return web.json_response({"meta": meta}, status=code)


def selected(request, attributes):
    names = request.query.get("select", ",".join(attributes)).split(",")
    return {name: value for name, value in attributes.items() if name in names}


class Semp(StandIn):
    wrong_password = {"password": "not-the-password"}  # noqa: RUF012

    async def start(self):
        await super().start()
        self.state = "up"
        self.queues = {}
        self.clients = []
        self.page_size = 100
        self.may_show = True

    def parameters(self, port):
        return {"username": "monitor", "password": "s3cret"}

    def metadata(self, port):
        return {"solaceSempBaseURL": f"http://127.0.0.1:{port}", "messageVpn": VPN}

    async def answer(self, request):
        login = f"Basic {base64.b64encode(b'monitor:s3cret').decode()}"
        if request.headers.get("Authorization") != login:
            return failure("UNAUTHORIZED", 401)
        if (request.method, request.path) == ("POST", "/SEMP"):
            return web.Response(text=self._show(await request.read()), content_type="text/xml")
        match request.method, *map(unquote, request.rel_url.raw_path.split("/")[1:]):
            case "GET", "SEMP", "v2", "monitor", "msgVpns", vpn, *path:
                return self._monitor(request, path) if vpn == VPN else failure("NOT_FOUND")
        return failure("INVALID_PATH")

    def _monitor(self, request, path):
        meta = {"responseCode": 200}
        match path:
            case []:
                data = selected(request, {"msgVpnName": VPN, "state": self.state})
                return {"data": data, "meta": meta}
            case ["queues", name, *_] if name not in self.queues:
                return failure("NOT_FOUND")
            case ["queues", name]:
                queue = self.queues[name]
                data = queue["data"] | {"txUnackedMsgCount": sum(queue["flows"].values())}
                counts = {
                    "msgs": {"count": queue["msgs"]},
                    "txFlows": {"count": len(queue["flows"])},
                }
                collections = selected(request, counts)
                return {"data": selected(request, data), "collections": collections, "meta": meta}
            case ["queues", name, "txFlows"]:
                flows = [
                    selected(request, {"clientName": client, "unackedMsgCount": held, "flowId": 1})
                    for client, held in self.queues[name]["flows"].items()
                ]
                start = int(request.query.get("cursor", "<at>0").removeprefix("<at>"))
                end = start + min(int(request.query.get("count", 10)), self.page_size)
                if end < len(flows):
                    meta["paging"] = {"cursorQuery": f"<at>{end}", "nextPageUri": "http://proxied"}
                return {"data": flows[start:end], "meta": meta}
        return failure("INVALID_PATH")

    def _show(self, body):
        try:
            command = ElementTree.fromstring(body).find("show/client")
        except ElementTree.ParseError:
            command = None
        if command is None or not self.may_show:
            fault = "parse-error" if command is None else "permission-error"
            return f"<rpc-reply><{fault}>planted</{fault}></rpc-reply>"
        found = [c for c in self.clients if fnmatchcase(c["name"], command.findtext("name"))]
        start = int(command.findtext("fc-vpn-id", "0"))
        end, more = start + self.page_size, ""
        if end < len(found):
            if command.find("fc-vpn-id") is None:
                ElementTree.SubElement(command, "fc-vpn-id")
            # A page can begin with the last client of the one before.
            command.find("fc-vpn-id").text = str(end - 1)
            more = ElementTree.tostring(command, encoding="unicode")
            more = f"<more-cookie><rpc><show>{more}</show></rpc>\n</more-cookie>"
        queues = command.find("queues") is not None
        clients = "".join(self._client(each, queues=queues) for each in found[start:end])
        shown = f"<client><primary-virtual-router>{clients}</primary-virtual-router></client>"
        result = '<execute-result code="ok"/>'
        return f"<rpc-reply><rpc><show>{shown}</show></rpc>{more}{result}</rpc-reply>"

    def _client(self, client, *, queues):
        if queues:
            lengths = {"D-1": client.get("queued", (0, 0)), "G-1": (70, 70)}
            details = "".join(
                f"<client-queue><queue-priority>{name}</queue-priority><length-msgs>{messages}"
                f"</length-msgs><length-work>{work}</length-work></client-queue>"
                for name, (messages, work) in lengths.items()
            )
        else:
            rates = zip(RATES, client["rates"], strict=True)
            details = f"<stats>{''.join(f'<{name}>{n}</{name}>' for name, n in rates)}</stats>"
        vpn = f"<message-vpn>{client.get('vpn', VPN)}</message-vpn>"
        return f"<client><name>{escape(client['name'])}</name>{vpn}{details}</client>"


class SolaceQueue(Semp):
    type = "solace-event-queue"
    tells_held = True

    async def start(self):
        await super().start()
        self.name = f"orders/{self.name}#1"
        data = {"msgSpoolUsage": 0, "averageRxMsgRate": 0, "egressEnabled": True}
        self.queue = self.queues[self.name] = {"msgs": 0, "flows": {}, "data": data}

    def metadata(self, port):
        return super().metadata(port) | {"queueName": self.name, "messageCountTarget": "10"}

    async def add(self, n):
        self.queue["msgs"] += n
        self.queue["data"]["msgSpoolUsage"] += 100 * n

    async def take(self, n):
        self.queue["flows"]["work-x7k2p/1/#00010001"] = n


class SolaceDirect(Semp):
    type = "solace-direct-messaging"

    def metadata(self, port):
        target = {"aggregatedClientTxMsgRateTarget": "10"}
        return super().metadata(port) | {"clientNamePattern": "work"} | target

    async def add(self, n):
        self.clients.append({"name": f"a-work-{len(self.clients)}", "rates": (n, 0, 0, 0)})
