"""The real Keystone, Swift and Gnocchi, each with the least that it needs."""

import contextlib
import getpass
import json
import os
import subprocess
import urllib.error
import urllib.request

from tests.support.process import Server, free_port, http_get
from tests.support.programs import from_pypi

PASSWORD = "the-password"
PACKAGES = (
    *("keystone==28.0.0", "swift==2.36.0", "gnocchi[keystone]==4.7.1"),
    *("psycopg2-binary", "sqlalchemy-utils", "sqlalchemy<2.1"),
)
SERVE = """
import importlib, sys
from wsgiref.simple_server import make_server
port, module, *sys.argv[1:] = sys.argv[1:]
make_server("127.0.0.1", int(port), importlib.import_module(module).application).serve_forever()
"""
# Swift's servers insist on a file in /etc.
SWIFT = """
import importlib, sys
from swift.common import utils
utils.HASH_PATH_SUFFIX = b"tests"
importlib.import_module(f"swift.{sys.argv.pop(1)}.server").main()
"""
SERVICE_USER = """
auth_type = password
auth_url = {url}
www_authenticate_uri = {url}
username = admin
password = {password}
project_name = admin
user_domain_id = default
project_domain_id = default
"""
PROXY = """
[pipeline:main]
pipeline = authtoken keystoneauth proxy-server
[app:proxy-server]
use = egg:swift#proxy
account_autocreate = true
[filter:keystoneauth]
use = egg:swift#keystoneauth
[filter:authtoken]
paste.filter_factory = keystonemiddleware.auth_token:filter_factory
"""


class Cloud(contextlib.ExitStack):
    def __init__(self, folder, postgres):
        super().__init__()
        self.folder, self.postgres = folder, postgres
        self.python = from_pypi(*PACKAGES)
        self.ports = {name: free_port() for name in ("keystone", "proxy", "gnocchi")}
        self.auth_url = f"http://127.0.0.1:{self.ports['keystone']}/v3/"
        self.metrics_url = f"http://127.0.0.1:{self.ports['gnocchi']}/v1/metric"
        self._service_user = SERVICE_USER.format(url=self.auth_url, password=PASSWORD)
        self.token = ""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.push(self)
            self._start_keystone()
            self._start_swift()
            self._start_gnocchi()
            stack.pop_all()
        return self

    def call(self, method, url, body=None, **headers):
        """As the administrator. Returns the reply's headers and its JSON, if any."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"X-Auth-Token": self.token, "Content-Type": "application/json"} | headers
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, data, headers, method=method)) as reply:
            text = reply.read()
            return reply.headers, text.startswith((b"{", b"[")) and json.loads(text)

    def _start_keystone(self):
        folder = self.folder
        config = self._write(
            "keystone.conf",
            f"[database]\nconnection = {self._database('keystone')}\n"
            "[identity]\npassword_hash_rounds = 4\n"
            f"[fernet_tokens]\nkey_repository = {folder}/keys\n"
            f"[fernet_receipts]\nkey_repository = {folder}/keys\n",
        )
        manage = ("keystone-manage", "--config-file", config)
        self._run(*manage, "db_sync")
        owner = (f"--keystone-user={os.getuid()}", f"--keystone-group={os.getgid()}")
        self._run(*manage, "fernet_setup", *owner)
        urls = [f"--bootstrap-{kind}-url={self.auth_url}" for kind in ("public", "internal")]
        self._run(*manage, "bootstrap", f"--bootstrap-password={PASSWORD}", *urls)
        self._serve("keystone", "keystone.wsgi.api", config)

        named = {"name": "admin", "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": named | {"password": PASSWORD}}}
        login = {"auth": {"identity": identity, "scope": {"project": named}}}
        headers, issued = self.call("POST", f"{self.auth_url}auth/tokens", login)
        self.token = headers["X-Subject-Token"]
        self.user, self.project = (issued["token"][key]["id"] for key in ("user", "project"))

    def _start_swift(self):
        (self.folder / "devices/d").mkdir(parents=True)
        common = f"[DEFAULT]\nbind_ip = 127.0.0.1\nswift_dir = {self.folder}\nworkers = 0\n"
        common += f"devices = {self.folder}/devices\nmount_check = false\n"
        common += f"user = {getpass.getuser()}\nfallocate_reserve = 0\n"
        for name, package in (
            ("account", "account"),
            ("container", "container"),
            ("object", "obj"),
        ):
            port, builder = free_port(), ("swift-ring-builder", self.folder / f"{name}.builder")
            self._run(*builder, "create", "2", "1", "1")
            self._run(*builder, "add", f"r1z1-127.0.0.1:{port}/d", "1")
            self._run(*builder, "rebalance")
            app = f"[pipeline:main]\npipeline = {name}-server\n"
            app += f"[app:{name}-server]\nuse = egg:swift#{name}\n"
            self._swift_server(package, port, f"{common}bind_port = {port}\n{app}")
        port = self.ports["proxy"]
        self._swift_server("proxy", port, f"{common}bind_port = {port}{PROXY}{self._service_user}")

        self.swift_url = f"http://127.0.0.1:{port}/v1/AUTH_{self.project}"
        _, made = self.call(
            "POST", f"{self.auth_url}services", {"service": {"type": "object-store"}}
        )
        self.call("POST", f"{self.auth_url}regions", {"region": {"id": "north"}})
        endpoint = {
            "service_id": made["service"]["id"],
            "interface": "public",
            "region_id": "north",
        }
        endpoint["url"] = self.swift_url.replace(self.project, "%(project_id)s")
        self.call("POST", f"{self.auth_url}endpoints", {"endpoint": endpoint})

    def _start_gnocchi(self):
        config = self._write(
            "gnocchi.conf",
            f"[indexer]\nurl = {self._database('gnocchi')}\n"
            f"[storage]\nfile_basepath = {self.folder}/measures\n[incoming]\nsacks = 1\n"
            f"[DEFAULT]\ncoordination_url = file://{self.folder}/locks\n"
            f"[api]\nauth_mode = keystone\n[keystone_authtoken]{self._service_user}",
        )
        self._run("gnocchi-upgrade", "--config-file", config, "--sacks-number", "1")
        self._serve("gnocchi", "gnocchi.wsgi.api", config)

    def _database(self, name):
        self.postgres.sql(f"create user {name} password '{PASSWORD}'")
        self.postgres.sql(f"create database {name} owner {name}")
        return f"postgresql+psycopg2://{name}:{PASSWORD}@127.0.0.1:{self.postgres.port}/{name}"

    def _serve(self, name, module, config):
        port = self.ports[name]
        self._start(name, port, "-c", SERVE, port, module, "--config-file", config)

    def _swift_server(self, package, port, config):
        self._start(
            package, port, "-c", SWIFT, package, self._write(f"{package}.conf", config), "-v"
        )

    def _start(self, name, port, *arguments):
        def answers():
            try:
                http_get(f"http://127.0.0.1:{port}/")
            except urllib.error.HTTPError as refusal:
                refusal.close()

        # Keystone's middleware looks for gnocchi.conf in the home folder.
        log, env = self.folder / f"{name}.log", {"HOME": str(self.folder)}
        self.enter_context(Server([self.python, *arguments], log=log, env=env, ready=answers))

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def _run(self, program, *arguments):
        command = [self.python.with_name(program), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr
