"""The tutorial's own commands, on a real control plane.

The node runs no container. So the operator and Redis are processes that the test starts, Redis's
address replaces its name in cluster DNS, and `explain` is told the operator's URL.
"""

import re

import pytest

from tests.support.manual import commands_by_heading, page, path_to, shell
from tests.support.operator import Operator
from tests.support.process_node import process_node
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

_STEP = re.compile(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")
_VARYING = {
    r"\bhello-[\w-]+": "JOB",
    r"\b[0-9a-f]{10,16}\b": "REVISION",
    r"\b(\d+m)?[\d.]+ ?s\b": "TIME",
    r"(?m)^Waiting for .*\n": "",
    r" +": " ",
}


def settled(output):
    """Without what differs from run to run."""
    for pattern, word in _VARYING.items():
        output = re.sub(pattern, word, output)
    return output


def test_the_commands_work_and_print_what_the_page_shows(cluster, tmp_path):
    text = page("tutorial.md")
    steps = _STEP.findall(text)
    assert sum(bool(shown) for _, shown in steps) == text.count("```text")

    shell(cluster, commands_by_heading("guides/install.md")["With Helm"][0])
    account = cluster.service_account("jobtide", "jobtide")
    with (
        process_node(cluster, ["jobtide", "tutorial"], tmp_path, path=path_to("redis-cli")),
        RedisServer(tmp_path) as redis,
        Operator(tmp_path, account, "--leader-elect") as operator,
    ):

        def run(commands):
            commands = commands.replace("redis.tutorial.svc:6379", redis.address)
            return shell(cluster, commands, cwd=tmp_path, JOBTIDE_OPERATOR_URL=operator.metrics_url)

        for commands, shown in steps:
            if shown:
                # The page shows output only for commands that change nothing.
                eventually(lambda commands=commands: settled(run(commands)), settled(shown))
            else:
                run(commands)
    assert cluster.admin.get("Namespace", "tutorial") is None
