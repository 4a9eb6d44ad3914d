import json
from typing import ClassVar
from urllib.parse import quote

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.json_api import OnRealServer, call
from tests.support.process import Server, free_port
from tests.support.programs import from_conda_forge
from tests.triggers.web import serving

ADMIN = ("admin", "the-admin-password")
READER = ("reader", "p@ss/word")
NEW = {"selector": {"state": "new"}}


class CouchDbServer(Server):
    def __init__(self, folder):
        self.port = free_port()
        home = from_conda_forge("couchdb=3.3.1") / "lib/couchdb"
        # With no node name, Erlang starts no port mapper.
        (folder / "vm.args").write_text("-kernel error_logger silent\n+Bd -noinput +sbwt none\n")
        (folder / "local.ini").write_text(
            f"[couchdb]\ndatabase_dir = {folder}\nview_index_dir = {folder}\nsingle_node = true\n"
            f"[chttpd]\nport = {self.port}\nbind_address = 127.0.0.1\n"
            f"[cluster]\nq = 2\nn = 1\n[admins]\n{' = '.join(ADMIN)}\n"
        )
        env = {
            "COUCHDB_ARGS_FILE": str(folder / "vm.args"),
            "COUCHDB_INI_FILES": f"{home}/etc/default.ini {folder}/local.ini",
            "HOME": str(folder),
        }
        super().__init__([home / "bin/couchdb"], log=folder / "log", env=env, ready=self._add_user)

    def call(self, method, path, body=None):
        return call(method, f"http://127.0.0.1:{self.port}/{path}", body, login=ADMIN)

    def _add_user(self):
        user = {"name": READER[0], "password": READER[1], "roles": [], "type": "user"}
        self.call("PUT", f"_users/org.couchdb.user:{READER[0]}", user)


class CouchDb(OnRealServer):
    type = "couchdb"
    marks = (pytest.mark.slow,)
    server = staticmethod(CouchDbServer)
    wrong_password: ClassVar = {"password": "not-the-password"}
    parity_differences: ClassVar = {
        "another user: only the other fails": "KEDA signs in as `admin`, whatever `username` says.",
        (
            "two pages: count is 33",
            "only jobtide sends body.limit",
        ): "KEDA counts only the first page of 25.",
        "no fields: only the other fails": "KEDA fails on a query with no `fields`.",
        "only the other asks HEAD /_up": "The query itself shows whether the server answers.",
        "sends body.fields": "Counting needs only the ids.",
    }

    async def start(self):
        await super().start()
        self.server.call("PUT", self.name)
        await self.add(2, "done")

    def metadata(self, port):
        server = {"host": "127.0.0.1", "port": port, "dbName": self.name}
        return server | {"query": json.dumps(NEW | {"fields": ["state"]}), "queryValue": 1}

    def parameters(self, port):
        return {"username": ADMIN[0], "password": ADMIN[1]}

    async def add(self, n, state="new"):
        self.server.call("POST", f"{self.name}/_bulk_docs", {"docs": [{"state": state}] * n})

    async def parity_cases(self):
        yield Case("activation", {"activationQueryValue": 3, "queryValue": 2})
        apart, url = {"host": None, "port": None}, f"http://127.0.0.1:{self.port}"
        yield Case("connection string", apart, {"connectionString": url})
        env = {"URL": url, "PASSWORD": ADMIN[1]}
        names = {"connectionStringFromEnv": "URL", "passwordFromEnv": "PASSWORD"}
        yield Case("from env", apart | names, {"password": None}, env=env)
        self.server.call("PUT", f"{self.name}/_security", {"members": {"names": [READER[0]]}})
        yield Case("another user", {}, {"username": READER[0], "password": READER[1]})
        yield Case("no fields", {"query": json.dumps(NEW)})
        await self.add(30)
        yield Case("two pages")


@pytest.fixture
def kind():
    return CouchDb


@pytest.mark.slow
async def test_it_counts_past_the_default_page_and_up_to_the_limit(queue):
    await queue.add(450)
    whole = await queue.read(query=json.dumps(NEW | {"fields": ["state"], "sort": ["state"]}))
    assert (whole.count, whole.blind_spot) == (450, "")
    cut = await queue.read(query=json.dumps(NEW | {"limit": 300}))
    assert cut.count == 300
    assert "stopped at 300" in cut.blind_spot


@pytest.mark.slow
async def test_a_partial_index_narrows_the_count(queue):
    await queue.add(3)
    index = {"fields": ["state"], "partial_filter_selector": NEW["selector"]}
    queue.server.call("POST", f"{queue.name}/_index", {"index": index, "ddoc": "new"})
    query = {"selector": {"state": {"$gt": None}}}
    assert await queue.count(query=json.dumps(query)) == 5
    assert await queue.count(query=json.dumps(query | {"use_index": "new"})) == 3


@pytest.mark.slow
async def test_it_signs_in_as_the_user_who_is_named(queue):
    await queue.add(1)
    reader = dict(zip(("username", "password"), READER, strict=True))
    assert "403" in str(await queue.error(reader))
    queue.server.call("PUT", f"{queue.name}/_security", {"members": {"names": [READER[0]]}})
    assert await queue.count(reader) == 1
    url = f"{READER[0]}:{quote(READER[1], safe='')}@127.0.0.1:{queue.port}"
    for text in (url, f"http://{url}/"):
        assert await queue.count({"connectionString": text, "password": ""}, port="x") == 1
    assert await queue.count({"username": ""}) == 1


@pytest.mark.slow
async def test_a_databases_name_may_hold_a_slash(queue):
    queue.server.call("PUT", f"{queue.name}%2Fa%2Bb")
    await queue.add(1)
    assert await queue.count(dbName=f"{queue.name}/a+b") == 0


@pytest.mark.slow
async def test_a_mistake_names_its_key(queue):
    assert "metadata.dbName" in str(await queue.error(dbName="other"))
    assert "metadata.query" in str(await queue.error(query='{"selector": {"a": {"$no": 1}}}'))


GOOD = {"host": "127.0.0.1", "dbName": "d", "query": json.dumps(NEW), "queryValue": 1}


async def test_an_index_that_cuts_its_pages_is_read_to_the_end(triggers):
    """A text index does, and needs a search service of its own."""

    async def find(request):
        start = int((await request.json()).get("bookmark", 0))
        docs = [{"_id": "a"}] * min(200, 430 - start)
        return web.json_response({"docs": docs, "bookmark": str(start + len(docs))})

    async with serving(find) as port:
        source = triggers.open("couchdb", GOOD | {"port": port})
        assert (await source.read()).count == 430
    assert source.metric_name == "s0-coucdb-d"


async def test_a_query_that_fails_half_way_is_unknown(triggers):
    async def find(_):
        return web.json_response({"docs": [{"_id": "a"}], "error": "timeout", "reason": "slow"})

    async with serving(find) as port:
        assert "not the JSON expected" in str(
            await triggers.error("couchdb", GOOD | {"port": port})
        )


async def test_a_pause_holds_only_for_the_login_in_its_own_url(triggers):
    replies = [web.Response(status=429), web.json_response({"docs": [], "bookmark": "nil"})]

    async def find(_):
        return replies.pop(0)

    async with serving(find) as port:
        one, other = (GOOD | {"connectionString": f"{user}:p@127.0.0.1:{port}"} for user in "ab")
        assert "rate limit" in str(await triggers.error("couchdb", one))
        assert (await triggers.read("couchdb", other)).count == 0


@pytest.mark.parametrize(
    ("key", "bad"),
    [
        ("host", ""),
        ("host", "a/b"),
        ("dbName", ".."),
        ("query", '{"state": "new"}'),
        ("query", '{"selector": {}, "limit": 0}'),
        ("connectionString", "http://admin:hid/den@127.0.0.1:1"),
        ("connectionString", "http://admin:1#hid@127.0.0.1:1"),
    ],
)
async def test_bad_settings_are_refused(triggers, key, bad):
    message = str(await triggers.error("couchdb", GOOD | {key: bad}))
    assert f"metadata.{key}" in message
    assert "hid" not in message
