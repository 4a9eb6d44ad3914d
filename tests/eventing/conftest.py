import msgspec
import pytest

from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.auth.resolver import Resolver
from jobtide.eventing import sender
from jobtide.eventing.destination import EventingContext
from jobtide.eventing.events import cloud_event
from tests.support.cloud_events import Sink
from tests.support.memory_cluster import MemoryCluster
from tests.support.waiting import aeventually


class Source(sender.Sender):
    def tell(self, *names, kind="ScaledJob", reason="ScaledJobReady", message="ready"):
        for name in names or ["work"]:
            about = Ref("keda.sh", kind, "default", name)
            self.offer(cloud_event(about, Event("Normal", reason, message)))

    async def drained(self):
        await aeventually(lambda: self.report().waiting, 0, interval=0.01)
        return self.report()

    async def becomes(self, status):
        """Returns the message."""
        await aeventually(lambda: self.active and self.active[0], status, interval=0.01)
        return self.active[2]


@pytest.fixture
def cluster():
    return MemoryCluster()


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
async def start(cluster, monkeypatch):
    """Gives a running sender for a manifest. Keywords are those of the policy file."""
    monkeypatch.setattr(sender, "_FIRST_RETRY_S", 0.001)
    opened = []

    def start(manifest, **settings):
        policy = msgspec.convert({"timeoutSeconds": 20} | settings, Policy)
        resolver = Resolver(cluster, policy)
        context = EventingContext(policy=policy, resolver=resolver, cluster_name="east")
        namespace = "default" if manifest["kind"] == "CloudEventSource" else ""
        group = manifest["apiVersion"].partition("/")[0]
        source = Source(Ref(group, manifest["kind"], namespace, "audit"), context, lambda: None)
        source.apply(manifest)
        opened.extend([source, resolver])
        return source

    yield start
    for each in opened:
        await each.aclose()
    assert not cluster.subscribers
