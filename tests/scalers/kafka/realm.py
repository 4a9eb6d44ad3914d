"""MIT's KDC, and the JDK's acceptor for the service kafka on 127.0.0.1."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

from tests.scalers.kafka.front import PASSWORD, USER
from tests.support.process import Server, free_port
from tests.support.programs import from_conda_forge, program

REALM = "WORK.TEST"
PROFILE = """
[libdefaults]
  default_realm = WORK.TEST
  dns_lookup_kdc = false
  dns_lookup_realm = false
[realms]
  WORK.TEST = {{
    kdc = 127.0.0.1:{port}  # the only one
  }}
"""
KDC_PROFILE = """
[realms]
  WORK.TEST = {{
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    supported_enctypes = aes256-cts-hmac-sha1-96:normal aes256-cts-hmac-sha384-192:normal
  }}
"""


class Realm(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.prefix = from_conda_forge("krb5=1.21.3")
        self.profile = PROFILE.format(port=self.port)
        (folder / "krb5.conf").write_text(self.profile)
        (folder / "kdc.conf").write_text(KDC_PROFILE.format(folder=folder, port=self.port))
        self.env = {"KRB5_CONFIG": f"{folder}/krb5.conf", "KRB5_KDC_PROFILE": f"{folder}/kdc.conf"}

    def __enter__(self):
        self._run("kdb5_util", "create", "-s", "-P", "the master password")
        self.admin(f"addprinc +requires_preauth -pw {PASSWORD} {USER}")
        self.keytab("kafka/127.0.0.1")
        self.enter_context(
            Server(
                [self.prefix / "sbin/krb5kdc", "-n"],
                log=self.folder / "kdc.log",
                env=self.env,
                ready=lambda: socket.create_connection(("127.0.0.1", self.port)).close(),
            )
        )
        command = [program("java"), f"-Djava.security.krb5.conf={self.folder}/krb5.conf"]
        command += [Path(__file__).with_name("SaslAcceptor.java"), self.folder / "kafka"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._acceptor = self.enter_context(
            subprocess.Popen([*command, "kafka", "127.0.0.1"], **pipes)
        )
        assert self.accept("first", b"") == ("refused", "-")
        return self

    def admin(self, query):
        self._run("kadmin.local", "-q", query)

    def keytab(self, principal, *, version=1, kind="aes256-cts-hmac-sha1-96"):
        """Makes the principal, and returns its keytab as a Secret's value would give it."""
        file = self.folder / principal.partition("/")[0]
        self.admin(f"addprinc +requires_preauth -randkey -kvno {version} -e {kind} {principal}")
        self.admin(f"ktadd -norandkey -k {file} {principal}")
        return file.read_bytes().decode(errors="surrogateescape")

    def accept(self, conversation, token):
        self._acceptor.stdin.write(f"{conversation} {token.hex()}\n")
        return tuple(self._acceptor.stdout.readline().rstrip("\n").split(" "))

    def _run(self, name, *arguments):
        command = [self.prefix / "sbin" / name, *arguments]
        subprocess.run(command, env=os.environ | self.env, check=True, capture_output=True)
