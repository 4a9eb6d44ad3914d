"""Connection strings mean what they mean to KEDA's drivers, and nothing of the operator's."""

from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymongo import uri_parser

from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import DsnError
from jobtide.scalers.mongodb import dsn as mongodb
from jobtide.scalers.mysql import dsn as mysql
from jobtide.scalers.postgresql import dsn as postgresql
from jobtide.scalers.rabbitmq import dsn as rabbitmq

PARSERS = [postgresql, mysql, mongodb, rabbitmq]
SECRET = "hunter2"


@pytest.mark.parametrize(
    ("form", "text", "want"),
    [
        (
            postgresql,
            "postgres://app:p%40ss@db/jobs",
            {"addresses": (("db", 5432),), "password": "p@ss", "ssl_mode": "prefer"},
        ),
        (
            postgresql,
            "postgresql://app@a:1,[::1],c:3/?target_session_attrs=primary",
            {"addresses": (("a", 1), ("::1", 5432), ("c", 3)), "database": "app"},
        ),
        (
            postgresql,
            "postgresql:///jobs?host=db&port=7&user=app&TimeZone=UTC&options=-c%20a%3Db",
            {
                "addresses": (("db", 7),),
                "server_settings": (("options", "-c a=b"), ("timezone", "UTC")),
            },
        ),
        (
            postgresql,
            r"host = a,b port=7 user=app password='it\'s \\ ok' connect_timeout=5 dbname=''",
            {"addresses": (("a", 7), ("b", 7)), "password": r"it's \ ok", "database": "app"},
        ),
        (postgresql, "host=db user=app sslrootcert=system", {"ssl_mode": "verify-full"}),
        (postgresql, "host=db user=app password=a://b", {"password": "a://b"}),
        (
            mysql,
            "app:p@s/s:%41@tcp(db)/jobs?parseTime=true&allowAllFiles=false",
            {"address": ("db", 3306), "password": "p@s/s:%41", "database": "jobs", "tls": "false"},
        ),
        (
            mysql,
            "app@([::1]:7)/?tls=preferred&time_zone=%27%2B02%3A00%27",
            {
                "address": ("::1", 7),
                "tls": "skip-verify",
                "tls_optional": True,
                "variables": (("@@session.time_zone", "'+02:00'"),),
            },
        ),
        (mysql, "app@tcp(db)/jobs?tls=True", {"tls": "true", "tls_optional": False}),
        (
            mongodb,
            "mongodb://app:pw@a,b:7/admin?replicaSet=rs&retryWrites=true&w=majority",
            {"url": "mongodb://a:27017,b:7/admin?replicaset=rs", "tls": False, "password": "pw"},
        ),
        (
            mongodb,
            "mongodb+srv://app:pw@c.example.com/?authMechanism=scram-sha-1",
            {"url": "mongodb+srv://c.example.com/?authmechanism=SCRAM-SHA-1", "tls": True},
        ),
        (
            mongodb,
            "mongodb://db/?ssl=true&tlsInsecure=true",
            {"tls": True, "check_certificate": False},
        ),
        (rabbitmq, "amqp://mq", {"address": ("mq", 5672), "vhost": "/", "http": False}),
        (rabbitmq, "amqps://u:p@mq/a%2Fb?heartbeat=5", {"address": ("mq", 5671), "vhost": "a/b"}),
        (rabbitmq, "amqp://mq:5672//", {"vhost": "/"}),
        (rabbitmq, "http://mq:15672//", {"vhost": "/", "prefix": ""}),
        (rabbitmq, "http://mq:15672/%2f", {"vhost": "/", "prefix": ""}),
        (rabbitmq, "https://mq/under/here/v", {"vhost": "v", "prefix": "/under/here"}),
        (rabbitmq, "https://mq/under/", {"vhost": "/", "prefix": "/under"}),
    ],
)
def test_a_string_is_read_as_its_driver_reads_it(form, text, want):
    dsn = form.parse(text)
    assert {name: getattr(dsn, name) for name in want} == want


@pytest.mark.parametrize(
    ("form", "text", "says"),
    [
        *[
            (postgresql, f"host=db user=app {name}={SECRET}", f"has {name}, which could use")
            for name in ("passfile", "sslkey", "sslcert", "sslrootcert", "service", "krbsrvname")
        ],
        (postgresql, f"postgres://app@db/?SSLKEY={SECRET}", "has sslkey"),
        (postgresql, "host=/var/run/postgresql user=app", "local sockets"),
        (postgresql, "postgres://app@%2Ftmp/jobs", "local sockets"),
        (postgresql, "user=app", "needs a host"),
        (postgresql, "host=db", "names no user"),
        (postgresql, "host=db user=app hostaddr=10.0.0.1", "not supported"),
        (postgresql, f"postgres://app@db/?{SECRET}!=b", "name is not valid"),
        (postgresql, f"host=db user=app sslkeylogfile={SECRET}", "has sslkeylogfile"),
        (mysql, f"app@tcp(db)/jobs?a,{SECRET}=1", "name is not valid"),
        (mysql, f"app@tcp(db)/jobs?serverPubKey={SECRET}", "has serverPubKey"),
        (postgresql, f"host=db user=app password='{SECRET}", "neither a URL"),
        (postgresql, f"postgres://app:12/{SECRET}@db/jobs", "write / as %2F"),
        (postgresql, "postgres://app%00options@db/jobs", "NUL"),
        (postgresql, "host=a,b,c port=1,2 user=app", "one for each host"),
        (postgresql, "host=db port=65536 user=app", "from 1 to 65535"),
        (postgresql, f"host=db user=app sslmode={SECRET}", "verify-full"),
        (postgresql, "user=app host=" + "a," * 50, "more than 50 hosts"),
        (mysql, "app@tcp(db)/jobs?allowAllFiles=true", "has allowAllFiles"),
        (mysql, "app@unix(/tmp/mysql.sock)/jobs", "must have the form"),
        (mysql, f"mysql://app:{SECRET}@db:3306/jobs", "not a URL"),
        (mysql, "tcp(db)/jobs", "must have the form"),
        (mysql, "app@tcp(db)/jobs?tls=custom", "skip-verify"),
        (mongodb, f"mongodb://db/?tlsCertificateKeyFile={SECRET}", "has tlscertificatekeyfile"),
        (mongodb, f"mongodb://db/?tlsCAFile={SECRET}", "parameters ca, cert and key"),
        (mongodb, "mongodb://db/?authMechanism=MONGODB-AWS", "SCRAM-SHA-256"),
        (mongodb, "mongodb://db/?authMechanism=GSSAPI&authMechanism=PLAIN", "SCRAM-SHA-256"),
        (mongodb, "mongodb://db/?authMechanismProperties=ENVIRONMENT:k8s", "could use"),
        (mongodb, "mongodb://mongo.SOCK", "local socket"),
        (mongodb, "mongodb://%2Ftmp%2Fm.sock", "local sockets"),
        (mongodb, "mongodb+srv://a.example.com:1", "no port"),
        (rabbitmq, f"amqps://mq/?keyfile={SECRET}", "has keyfile"),
        (rabbitmq, f"{SECRET}:5672", "must start with amqp://"),
        *[(form, "x" * 20_000, "longer than") for form in PARSERS],
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else None,
)
def test_a_refusal_gives_the_fix_and_quotes_nothing(form, text, says):
    with pytest.raises(DsnError) as refusal:
        form.parse(text)
    assert says in str(refusal.value)
    assert SECRET not in str(refusal.value)


words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=12)


@given(password=words, database=words)
def test_any_password_and_database_survive_every_form(password, database):
    def quoted(text):
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    path = quote(database, safe="")
    url = f"://app:{quote(password, safe='')}@db/{path}"
    for dsn in (
        postgresql.parse(f"postgres{url}"),
        postgresql.parse(f"host=db password={quoted(password)} dbname={quoted(database)} user=app"),
        mysql.parse(f"app:{password}@tcp(db)/{path}"),
        mongodb.parse(f"mongodb{url}"),
    ):
        assert (dsn.user, dsn.password, dsn.database) == ("app", password, database)
    broker = rabbitmq.parse(f"amqp{url}")
    assert (broker.password, broker.vhost) == (password, database)


VALID = [
    (postgresql, f"postgres://app:{SECRET}@a:1,b/jobs?sslmode=require"),
    (postgresql, f"host=db user=app password='{SECRET}' port=1"),
    (mysql, f"app:{SECRET}@tcp(db:1)/jobs?tls=true"),
    (mongodb, f"mongodb://app:{SECRET}@a:1,b/jobs?tls=true"),
    (rabbitmq, f"amqp://app:{SECRET}@mq:1/v?heartbeat=1"),
]
noise = st.sampled_from([*":/@?&=,[]()'\\ %#;\n\0", "%00", "%ff", "::", "٣"]) | words


@settings(max_examples=500)
@given(st.sampled_from(VALID), st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3), noise)))
def test_a_damaged_string_is_refused_or_gives_plain_addresses(valid, edits):
    form, text = valid
    for at, cut, piece in edits[:4]:
        text = text[:at] + piece + text[at + cut :]
    try:
        dsn = form.parse(text)
    except DsnError as refusal:
        assert SECRET not in str(refusal)
        return
    assert SECRET not in repr(dsn)
    assert "\0" not in dsn.user + dsn.password
    for address in getattr(dsn, "addresses", None) or [dsn.address]:
        assert parts.parse_address(str(address)) == address
        assert not set(address.host) & set("/@,%? \n")


@given(value=words, smuggled=st.sampled_from(["&tlsInsecure=true", ";tls=true", "/@other"]))
def test_no_value_becomes_another_option_or_host_for_the_mongodb_driver(value, smuggled):
    dsn = mongodb.parse(f"mongodb://db/?replicaSet={quote(value + smuggled, safe='')}")
    seen = uri_parser.parse_uri(dsn.url)
    assert seen["nodelist"] == [("db", 27017)]
    assert list(seen["options"].values()) == [value + smuggled]
