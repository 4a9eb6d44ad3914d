"""The manual's code blocks and examples, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.examples import ROOT
from tests.support.programs import program

IMAGE = "team/jobtide"


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def commands_by_heading(name):
    _, *parts = re.split(r"(?m)^## (.*)\n", page(name))
    return dict(zip(parts[::2], (blocks(text, "sh") for text in parts[1::2]), strict=True))


def path_to(*programs):
    """A PATH that starts with these programs, and with this Python and its `jobtide`."""
    folders = [Path(each).parent for each in (sys.executable, *map(program, programs))]
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def shell(cluster, commands, *, cwd=ROOT, **env):
    """Runs them as the administrator and returns what they print. Raises unless all succeed."""
    env |= {
        "PATH": path_to("helm", "kubectl"),
        "KUBECONFIG": str(cluster.admin_kubeconfig),
        "KUBECACHEDIR": str(cluster.folder / "kubectl"),
        "IMAGE": IMAGE,
    }
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands],
        cwd=cwd,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{commands}{done.stdout}{done.stderr}"
    return done.stdout


def with_url(example, url):
    """The example's text, with this URL in its Secret."""
    text, count = re.subn(r"(?m)^  url: .*", f"  url: {url}", example.read_text())
    assert count == 1
    return text


def run_until_idle(example, url, state, *programs):
    """Runs the example's Jobs as processes in its folder. Returns their lines of output, sorted."""
    done = subprocess.run(
        [sys.executable, "-m", "jobtide", "run", "-", "--until-idle", "--state-dir", state],
        input=with_url(example, url),
        cwd=example.parent,
        env=os.environ | {"PATH": path_to(*programs)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return sorted(line.partition(" | ")[2] for line in done.stdout.splitlines())
