"""The pods that match a selector, in the ScaledJob's namespace."""

from __future__ import annotations

from typing import Annotated

from jobtide.triggers import Activation, Key, Reading, Settings, Target, Trigger


class WorkloadSettings(Settings, frozen=True, kw_only=True):
    is_level = True
    held_in_count = True

    pod_selector: Annotated[str, Key("A label selector, such as app=web.")]
    value: Annotated[Target, Key("The pods for each Job.")]
    activation_value: Activation = 0
    group_by_node: Annotated[bool, Key("Count the nodes that those pods are on.")] = False


class KubernetesWorkload(Trigger[WorkloadSettings]):
    settings_type = WorkloadSettings
    scaler_name = "kubernetesWorkloadScaler"
    # Each read lists pods on the API server.
    min_interval_s = 2.0

    @property
    def metric(self) -> str:
        return f"workload-{self.context.owner.namespace}"

    async def read(self) -> Reading:
        settings = self.settings
        pods = await self.context.cluster.pods(self.context.owner.namespace, settings.pod_selector)
        nodes = [pod.node for pod in pods if pod.phase not in ("Succeeded", "Failed")]
        return settings.reading(len(set(nodes) - {""} if settings.group_by_node else nodes))
