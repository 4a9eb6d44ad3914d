"""An application of pgmq, which its Python client installs as plain SQL."""

import json
import sys

import psycopg
from pgmq import PGMQueue
from pgmq.install import get_embedded_install_sql

url, _, queue = sys.argv[1:]
login = psycopg.conninfo.conninfo_to_dict(url)
client = PGMQueue(
    host=login["host"],
    port=login["port"],
    username=login["user"],
    password=f"'{login['password']}'",  # It goes into key=value pairs as it is.
    conn_string=None,
    init_extension=False,
)


def install():
    with psycopg.connect(url) as connection:
        if not connection.execute("select to_regnamespace('pgmq')").fetchone()[0]:
            connection.execute(get_embedded_install_sql())
    client.create_queue(queue)
    client.enable_notify(queue, throttle_interval_ms=0)


def add(n, delay=0, queue=queue):
    client.create_queue(queue)
    for _ in range(n):
        client.send(queue, {}, delay=delay)


def work(n):
    client.read_batch(queue, vt=600, batch_size=n)


def once():
    if message := client.read(queue, vt=600):
        client.delete(queue, message.msg_id)
    print(f"took {message.msg_id}" if message else "idle")


for line in sys.stdin:
    name, arguments = json.loads(line)
    globals()[name](**arguments)
    print("done", flush=True)
