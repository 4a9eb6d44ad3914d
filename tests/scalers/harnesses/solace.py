"""A Solace broker's SEMP: the monitoring API of version 2, and `show client` of version 1."""

import base64
from fnmatch import fnmatchcase
from typing import ClassVar
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from aiohttp import web

from tests.scalers.harness import Case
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
    wrong_password: ClassVar = {"password": "not-the-password"}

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
        # A comma parts the attributes that identify an object, and these objects have one.
        if "," in (raw_path := request.raw_path.partition("?")[0]):
            return failure("INVALID_PATH")
        match request.method, *map(unquote, raw_path.split("/")[1:]):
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
    parity_differences: ClassVar = {
        "sends ?select=msgs,msgSpoolUsage,averageRxMsgRate": (
            "The same request also tells waiting from held messages."
        ),
        "only jobtide asks GET */txFlows": "It names the holders of work.",
        (
            "several targets: count",
            "several targets: metric",
        ): "Several targets give one metric, which asks for the same number of replicas.",
    }
    tells_held = True

    async def start(self):
        await super().start()
        self.name = f"orders/{self.name}#1,2"
        data = {"msgSpoolUsage": 0, "averageRxMsgRate": 0, "egressEnabled": True}
        self.queue = self.queues[self.name] = {"msgs": 0, "flows": {}, "data": data}

    def metadata(self, port):
        return super().metadata(port) | {"queueName": self.name, "messageCountTarget": "10"}

    async def add(self, n):
        self.queue["msgs"] += n
        self.queue["data"]["msgSpoolUsage"] += 100 * n

    async def take(self, n):
        self.queue["flows"]["work-x7k2p/1/#00010001"] = n

    async def parity_cases(self):
        login = {"username": "monitor", "passwordFromEnv": "P"}
        yield Case("from env", login, {"username": None, "password": None}, env={"P": "s3cret"})
        yield Case("one activation", {"activationMessageCountTarget": 5})
        quiet = {"activationMessageCountTarget": 5, "activationMessageSpoolUsageTarget": 1}
        yield Case("two activations", quiet)
        self.queue["data"] |= {"msgSpoolUsage": 3 * 2**20, "averageRxMsgRate": 200}
        yield Case("size", {"messageCountTarget": None, "messageSpoolUsageTarget": 2})
        yield Case("rate", {"messageCountTarget": None, "messageReceiveRateTarget": 50})
        yield Case("several targets", {"messageReceiveRateTarget": 50})
        yield Case("no queue", {"queueName": "absent"}, fails=True)
        self.state = "standby"
        yield Case("standby", fails=True)


class SolaceDirect(Semp):
    type = "solace-direct-messaging"
    parity_differences: ClassVar = {
        (
            "only jobtide asks GET /SEMP/v2/monitor/msgVpns/",
            "standby: only jobtide fails",
        ): "Only a broker whose VPN is up is read.",
        ("pages: count", "pages: only jobtide sends body"): "Every page of clients is read.",
        "may not show: only jobtide fails": "A refused command is unknown, and not zero.",
    }

    def metadata(self, port):
        target = {"aggregatedClientTxMsgRateTarget": "10"}
        return super().metadata(port) | {"clientNamePattern": "work"} | target

    async def add(self, n):
        self.clients.append({"name": f"a-work-{len(self.clients)}", "rates": (n, 0, 0, 0)})

    async def parity_cases(self):
        self.clients.append({"name": "work", "rates": (1, 10, 100, 1000), "queued": (5, 7)})
        for rate in ("TxMsg", "AverageTxMsg", "TxByte", "AverageTxByte"):
            target = {"aggregatedClientTxMsgRateTarget": 0, f"aggregatedClient{rate}RateTarget": 9}
            yield Case(rate, target | {"queuedMessagesFactor": 4})
        await self.add(2)
        self.page_size = 2
        yield Case("pages")
        self.may_show = False
        yield Case("may not show", fails=True)
        self.may_show, self.state = True, "standby"
        yield Case("standby", fails=True)
