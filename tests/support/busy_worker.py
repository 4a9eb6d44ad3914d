"""The example in examples/busy-worker, and the stream that it works on."""

import json
import re
import secrets

from jobtide.manifests.files import SourceFile
from tests.support.examples import ROOT
from tests.support.manifests import merged

FOLDER = ROOT / "examples" / "busy-worker"
NAME = "busy-worker"


def manifests(file, **replacements):
    """By kind."""
    text = (FOLDER / file).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    documents = SourceFile("", text.encode()).documents
    return {each.manifest["kind"]: json.loads(json.dumps(each.manifest)) for each in documents}


def install_policy(control_plane):
    for manifest in manifests("own-pod-policy.yaml").values():
        control_plane.admin.apply(manifest)


class Tasks:
    """A context manager for a stream with a name of its own."""

    def __init__(self, server):
        self.name, self.added = f"tasks-{secrets.token_hex(4)}", []
        self.client, self._address = server.client(), server.address

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def __len__(self):
        """Those that are not done."""
        return self.client.xlen(self.name)

    def add(self, count=1, seconds=0):
        names = [f"task-{len(self.added) + number}" for number in range(count)]
        with self.client.pipeline() as together:
            for name in names:
                together.xadd(self.name, {"name": name, "seconds": seconds})
            together.execute()
        self.added += names
        return names

    def held(self):
        groups = self.client.xinfo_groups(self.name) if self.client.exists(self.name) else []
        return sum(group["pending"] for group in groups)

    def example(self, group="jobtide.sh", **spec):
        """Its manifests for this stream. The keywords are `merged` into the ScaledObject's spec."""
        changes = {
            "redis.default.svc:6379": self._address,
            ": tasks": f": {self.name}",
            "jobtide.sh/v1alpha1": f"{group}/v1alpha1",
        }
        found = manifests("busy-worker.yaml", **changes)
        return found | {"ScaledObject": merged(found["ScaledObject"], {"spec": spec})}


def logged(word, *logs):
    """The tasks that the logs say were "started" or "finished"."""
    return sorted(re.findall(rf"\b{word} (task-\d+)$", "\n".join(logs), re.MULTILINE))
