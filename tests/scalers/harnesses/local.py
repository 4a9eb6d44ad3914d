from jobtide.api.cluster import PodPlace
from tests.scalers.harness import Harness


class Directory(Harness):
    type = "directory"
    networked = False
    includes_held = False

    def metadata(self, port):
        return {"path": self.folder}

    async def add(self, n):
        for number in range(n):
            (self.folder / str(number)).touch()

    async def take(self, n):
        for number in range(n):
            (self.folder / str(number)).unlink()


class KubernetesWorkload(Harness):
    type = "kubernetes-workload"
    networked = False
    includes_held = True

    def metadata(self, port):
        return {"podSelector": "app=web", "value": 1}

    async def add(self, n):
        self.triggers.cluster.pod_places["default", "app=web"] = [PodPlace("Running", "a")] * n
