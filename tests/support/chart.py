"""Run Helm on the chart, and read what it makes."""

import json
import os
import subprocess
from pathlib import Path

import typer.main
import yaml

from jobtide.cli.app import app
from tests.support.programs import program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "jobtide"


class HelmError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig=os.devnull):
    """Returns what it prints. With no `kubeconfig` it is given no cluster."""
    done = subprocess.run(
        [program("helm"), *map(str, arguments), *([] if values is None else ["--values=-"])],
        input=json.dumps(values),
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise HelmError(done.stderr or done.stdout)
    return done.stdout


def template(*flags, release="jobtide", namespace="jobtide", chart=CHART, **values):
    return helm("template", release, chart, f"--namespace={namespace}", *flags, values=values)


def objects_in(text):
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [found for found in yaml.load_all(text, loader) if found]


def render(**values):
    """The chart's objects, for the arguments of `template`."""
    return objects_in(template(**values))


def of_kind(objects, kind):
    return [found for found in objects if found["kind"] == kind]


def pod_template(objects):
    (deployment,) = of_kind(objects, "Deployment")
    return deployment["spec"]["template"]


def container(objects):
    return pod_template(objects)["spec"]["containers"][0]


def flags(objects):
    """As the operator's own command line reads them."""
    name, *arguments = container(objects)["args"]
    command = typer.main.get_command(app).get_command(None, name)
    return command.make_context(name, arguments).params
