"""MongoDB's URL, in its plain and its `+srv` form."""

from __future__ import annotations

from urllib.parse import quote, urlencode

from jobtide.net import Address
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import Dsn, DsnError

_PASSED_ON = """authsource authmechanism replicaset directconnection loadbalanced readpreference
readpreferencetags maxstalenessseconds readconcernlevel localthresholdms appname srvservicename
srvmaxhosts"""
_UNVERIFIED = ("tlsinsecure", "sslinsecure", "tlsallowinvalidcertificates")
_TLS = ("tls", "ssl", "tlsallowinvalidhostnames", *_UNVERIFIED)
# These tune writes, pools and time limits, and do not change what a count returns.
_IGNORED = """w journal wtimeout wtimeoutms retrywrites retryreads compressors
zlibcompressionlevel zstdcompressionlevel maxpoolsize minpoolsize maxconnecting maxidletimems
waitqueuetimeoutms waitqueuemultiple connecttimeoutms sockettimeoutms serverselectiontimeoutms
timeoutms heartbeatfrequencyms servermonitoringmode uuidrepresentation
tlsdisableocspendpointcheck"""
_KNOWN = (*_PASSED_ON.split(), *_TLS, *_IGNORED.split())
_GIVE_PEM = "give the PEM text as the authentication parameters ca, cert and key, with tls: enable"
_REFUSED = {"authmechanismproperties": "sign in with a password or a certificate"} | dict.fromkeys(
    (
        *("tlscafile", "tlscertificatekeyfile", "tlscertificatekeyfilepassword", "tlscrlfile"),
        *("tlscertificatefile", "tlsprivatekeyfile"),
        *("sslcertificateauthorityfile", "sslclientcertificatekeyfile"),
    ),
    _GIVE_PEM,
)
# The others sign in as the machine: MONGODB-AWS, MONGODB-OIDC and GSSAPI.
_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-1", "PLAIN", "MONGODB-X509", "DEFAULT")


class MongoDsn(Dsn, frozen=True, kw_only=True):
    addresses: tuple[Address, ...]
    srv: bool
    database: str
    options: tuple[tuple[str, str], ...]
    tls: bool
    check_certificate: bool
    check_hostname: bool

    @property
    def url(self) -> str:
        """For the driver: rebuilt from checked parts, without the login and the TLS options."""
        hosts = self.addresses[0].host if self.srv else ",".join(map(str, self.addresses))
        query = urlencode(self.options, safe=":,")
        return f"mongodb{'+srv' * self.srv}://{hosts}/{quote(self.database, safe='')}?{query}"


def parse(text: str) -> MongoDsn:
    url = parts.split_url(text, "mongodb", "mongodb+srv")
    srv = url.scheme == "mongodb+srv"
    if srv and ("," in url.hosts or ":" in url.hosts):
        raise DsnError("needs one host name and no port after mongodb+srv://")
    pairs = [(name.lower(), value) for name, value in url.options if value]
    options = dict(pairs)
    parts.check_options(options, _KNOWN, _REFUSED)
    passed_on = tuple(
        (name, parts.choice("authMechanism", value.upper(), _MECHANISMS))
        if name == "authmechanism"
        else (name, value)
        for name, value in pairs
        if name in _PASSED_ON.split()
    )
    flags = {
        name: parts.choice(name, options[name].lower(), ("true", "false")) == "true"
        for name in _TLS
        if name in options
    }
    unverified = any(flags.get(name) for name in _UNVERIFIED)
    return MongoDsn(
        addresses=tuple(map(_address, parts.split_list(url.hosts))),
        srv=srv,
        user=url.user,
        password=url.password,
        database=parts.decode(url.path),
        options=passed_on,
        tls=flags.get("tls", flags.get("ssl", srv or unverified)),
        check_certificate=not unverified,
        check_hostname=not flags.get("tlsallowinvalidhostnames"),
    )


def check_host(host: str) -> None:
    """The driver takes a name with this ending for the path of a local socket."""
    if host.endswith(".sock"):
        raise DsnError("names a local socket, which cannot be used; give a host name")


def _address(text: str) -> Address:
    address = parts.parse_address(text, 27017)
    check_host(address.host)
    return address
