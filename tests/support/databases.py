"""Real database servers on loopback. Each takes TLS as well as plain text, and has one user."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.process import Server, free_port
from tests.support.programs import program

HOST = "127.0.0.1"
USER = "reader"
PASSWORD = "s3cret p@ss/wörd"
DATABASE = "jobs"


class PostgresServer(Server):
    """The user `certified` signs in with a client certificate."""

    def __init__(self, authority):
        self.port = free_port()
        # Not under pytest's folder, which only its owner may enter.
        self._folder = folder = Path(tempfile.mkdtemp(prefix="jobtide-postgres-"))
        prefix, account = Path(program("postgres")).resolve().parents[1], {}
        certificate = authority.server("localhost")
        (folder / "password").write_text(PASSWORD)
        for source in (certificate.cert_file, certificate.key_file, authority.ca_file):
            shutil.copy(source, folder)
        if os.geteuid() == 0:
            account = {"user": "nobody", "cwd": folder}
            for path in (folder, folder / certificate.key_file.name):
                shutil.chown(path, "nobody")
        data = folder / "data"
        create = [prefix / "bin/initdb", "--no-sync", "--no-locale", "-EUTF8", "-U", USER, data]
        create += ["--auth=scram-sha-256", f"--pwfile={folder / 'password'}"]
        subprocess.run(create, check=True, capture_output=True, **account)
        rules = data / "pg_hba.conf"
        rules.write_text("hostssl all certified all cert\nhost all all all scram-sha-256\n")
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "ssl": "on",
            "ssl_cert_file": folder / certificate.cert_file.name,
            "ssl_key_file": folder / certificate.key_file.name,
            "ssl_ca_file": folder / authority.ca_file.name,
        }
        command = [prefix / "bin/postgres", "-D", data]
        command += [f"--{name}={value}" for name, value in settings.items()]
        self._psql = [prefix / "bin/psql", "-XAtq", "-h", HOST, "-p", str(self.port), "-U", USER]
        super().__init__(command, log=folder / "log", ready=lambda: self.sql("select 1"), **account)

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def kill(self):
        if self.running:
            # Its backends have sessions of their own, and would outlive the process group.
            self.thaw()
            self.signal(signal.SIGQUIT)
            self.process.wait()
        super().kill()

    def restart_as_standby(self):
        self.kill()
        (self._folder / "data/standby.signal").touch()
        self.start()

    def sql(self, statement):
        command = [*self._psql, "-c", statement, "postgres"]
        env = os.environ | {"PGPASSWORD": PASSWORD}
        return subprocess.check_output(command, env=env, text=True, stderr=subprocess.PIPE).strip()


class MySqlServer(Server):
    def __init__(self, folder, authority):
        self.port = free_port()
        certificate = authority.server("localhost")
        start = [program("mysqld"), "--no-defaults", f"--datadir={folder / 'data'}"]
        start += ["--user=root"] * (os.geteuid() == 0)
        start += ["--innodb-redo-log-capacity=8M", "--skip-log-bin", "--innodb-doublewrite=OFF"]
        subprocess.run([*start, "--initialize-insecure"], check=True, capture_output=True)
        (folder / "init.sql").write_text(
            f"create database if not exists {DATABASE};\n"
            f"create user if not exists {USER} identified by '{PASSWORD}';\n"
            f"grant all on *.* to {USER};\n"
        )
        start += [f"--bind-address={HOST}", f"--port={self.port}", "--socket=", "--mysqlx=OFF"]
        start += [f"--ssl-cert={certificate.cert_file}", f"--ssl-key={certificate.key_file}"]
        start += [f"--ssl-ca={authority.ca_file}", f"--init-file={folder / 'init.sql'}"]
        super().__init__(start, log=folder / "log", ready=lambda: self.sql("select 1"))

    def sql(self, statement):
        import pymysql

        login = {"user": USER, "password": PASSWORD.encode(), "database": DATABASE}
        with pymysql.connect(host=HOST, port=self.port, autocommit=True, **login) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.fetchall()


class MariaDbServer(Server):
    """Takes any login, without TLS, and announces MySQL's version, as a proxy in front would."""

    def __init__(self, folder):
        self.port = free_port()
        (folder / "data" / DATABASE).mkdir(parents=True)
        start = [program("mariadbd"), "--no-defaults", f"--datadir={folder / 'data'}"]
        start += ["--user=root"] * (os.geteuid() == 0)
        start += [f"--bind-address={HOST}", f"--port={self.port}", "--socket=", "--version=8.0.11"]
        start += ["--skip-grant-tables", "--innodb-log-file-size=8M"]
        super().__init__(start, log=folder / "log", ready=lambda: self.sql("select 1"))

    sql = MySqlServer.sql


class PgBouncer(Server):
    """In front of a PostgresServer. The databases `session` and `transaction` pool in that mode."""

    def __init__(self, postgres):
        self.port = free_port()
        # Not under pytest's folder, which only its owner may enter.
        self._folder = folder = Path(tempfile.mkdtemp(prefix="jobtide-pgbouncer-"))
        behind = f"host={HOST} port={postgres.port} dbname=postgres"
        lines = [
            "[databases]",
            *(f"{m} = {behind} pool_mode={m}" for m in ("session", "transaction")),
        ]
        lines += ["[pgbouncer]", f"listen_addr = {HOST}", f"listen_port = {self.port}"]
        lines += ["unix_socket_dir =", "auth_type = plain", f"auth_file = {folder / 'users'}"]
        (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        command = [program("pgbouncer"), folder / "pgbouncer.ini"]
        if os.geteuid() == 0:
            # It refuses to stay root, and only root can reach it in root's cache folder.
            command.append("--user=nobody")
            shutil.chown(folder, "nobody")
        super().__init__(
            command,
            log=folder / "log",
            ready=lambda: socket.create_connection((HOST, self.port)).close(),
        )

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)


class MongoServer(Server):
    """A replica set of one member, which calls itself `localhost`."""

    def __init__(self, folder, authority):
        self.port = free_port()
        certificate = authority.server()
        (folder / "server.pem").write_text(certificate.cert + certificate.key)
        (folder / "members.key").touch(mode=0o600)
        (folder / "members.key").write_text("onlyForTests")
        (folder / "data").mkdir()
        command = [program("mongod"), f"--bind_ip={HOST}", f"--port={self.port}", "--nounixsocket"]
        command += [f"--dbpath={folder / 'data'}", "--replSet=rs", "--oplogSize=10"]
        command += [f"--keyFile={folder / 'members.key'}", "--tlsMode=allowTLS"]
        command += [f"--tlsCertificateKeyFile={folder / 'server.pem'}"]
        command += [f"--tlsCAFile={authority.ca_file}", "--tlsAllowConnectionsWithoutCertificates"]
        self._has_user = False
        super().__init__(command, log=folder / "log", ready=self._answers)

    def client(self):
        import pymongo

        login = {"username": USER, "password": PASSWORD, "authSource": DATABASE}
        login = login if self._has_user else {}
        return pymongo.MongoClient(HOST, self.port, directConnection=True, timeoutMS=60000, **login)

    def _answers(self):
        with self.client() as client:
            hello = client.admin.command("hello")
            if "setName" not in hello and not self._has_user:
                members = [{"_id": 0, "host": f"localhost:{self.port}"}]
                client.admin.command("replSetInitiate", {"_id": "rs", "members": members})
            assert hello["isWritablePrimary"]
            if not self._has_user:
                roles = [{"role": "root", "db": "admin"}]
                client.admin.command("createUser", "first", pwd=PASSWORD, roles=roles)
                with type(client)(HOST, self.port, username="first", password=PASSWORD) as first:
                    first[DATABASE].command("createUser", USER, pwd=PASSWORD, roles=roles)
                self._has_user = True
