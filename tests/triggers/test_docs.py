import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

from aiohttp import web

from jobtide.triggers.catalog import trigger_types

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"

READ_ONCE = """
import asyncio, contextlib, sys, yaml
from tests.triggers.kit import FakeCredentials, Triggers

async def main():
    (trigger,) = yaml.safe_load(sys.argv[1])["triggers"]
    credentials = FakeCredentials(env={"DESK_TOKEN": "let-me-in"})
    async with contextlib.aclosing(Triggers()) as triggers:
        reading = await triggers.read(trigger["type"], trigger["metadata"], credentials=credentials)
    print(reading.count, reading.target)

asyncio.run(main())
"""


def test_the_table_of_triggers_has_every_type():
    cells = re.findall(r"^\| (`.*?) \|", (DOCS / "reference/triggers.md").read_text(), re.MULTILINE)
    assert set(trigger_types()) <= set(re.findall(r"`(.*?)`", " ".join(cells)))


async def test_the_example_trigger_installs_and_reads(tmp_path, serve):
    text, project = (DOCS / "custom-triggers.md").read_text(), tmp_path / "project"
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL))
    assert len(blocks["python"].splitlines()) <= 30
    project.mkdir()
    (project / "jobtide_tickets.py").write_text(blocks["python"])
    (project / "pyproject.toml").write_text(blocks["toml"])
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--offline"]
    install += ["--python", sys.executable, "--target", tmp_path / "site", project]
    subprocess.run([sys.executable, "-m", "uv", "--no-cache", *install], check=True)

    async def tickets(request):
        assert request.headers["Authorization"] == "Bearer let-me-in"
        return web.json_response([{}, {}, {}])

    manifest = blocks["yaml"].replace("https://desk.example.com", await serve(tickets))
    assert "example.com" not in manifest
    printed = await asyncio.to_thread(
        subprocess.check_output,
        [sys.executable, "-c", READ_ONCE, manifest],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        cwd=ROOT,
        text=True,
    )
    assert printed == "3 2.0\n"
