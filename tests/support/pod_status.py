"""A pod's status as the scheduler and the kubelet write it at each stage of its life."""

from datetime import UTC, datetime, timedelta


class PodStatus:
    """`value` is the status so far. `ago` dates a change that many seconds back.

    A change is to the container named `only`, which may be an init container, or else to all the
    ordinary ones.
    """

    def __init__(self, spec, address="10.0.0.1"):
        self._spec, self._address = spec, address
        self._conditions = {}
        inits = spec.get("initContainers", [])
        first = {"waiting": {"reason": "PodInitializing" if inits else "ContainerCreating"}}
        fresh = {"state": first, "lastState": {}, "restartCount": 0, "imageID": ""}
        self._all = {
            container["name"]: {"name": container["name"], "image": container["image"]} | fresh
            for container in (*inits, *spec["containers"])
        }
        self._inits = [container["name"] for container in inits]
        self._sidecars = [c["name"] for c in inits if c.get("restartPolicy") == "Always"]
        self._ordinary = sorted(container["name"] for container in spec["containers"])
        self.value = {"phase": "Pending"}

    def unschedulable(self):
        message = "0/1 nodes are available: 1 Insufficient cpu."
        self._condition("PodScheduled", False, 0, reason="Unschedulable", message=message)

    def scheduled(self, ago=0):
        """All that status shows while volumes are mounted and the first image is pulled."""
        self._publish(ago)

    def waiting(self, reason, message="", ago=0, *, only=None):
        for container in self._chosen(only):
            self._enter(container, {"waiting": {"reason": reason, "message": message}})
        self._publish(ago)

    def running(self, ago=0, *, only=None):
        if only not in self._inits:
            self._initialise(ago)
        for container in self._chosen(only):
            self._enter(container, {"running": {"startedAt": _time(ago)}})
            container["restartCount"] += bool(container["lastState"])
        self._publish(ago)

    def exited(self, exit_code, reason="", ago=0, *, only=None):
        """The pod's phase follows from its restart policy and its other containers."""
        for container in self._chosen(only):
            self._terminate(container, exit_code, reason, ago)
        self._publish(ago)

    def backing_off(self, *, only=None):
        self.waiting("CrashLoopBackOff", "back-off restarting failed container", only=only)

    def ended(self, exit_code):
        """The pod ends, whatever its restart policy."""
        for container in self._chosen(None):
            self._terminate(container, exit_code, "", 0)
        self._publish(0, "Failed" if exit_code else "Succeeded")

    def disrupted(self, reason):
        self._condition("DisruptionTarget", True, 0, reason=reason)

    def _chosen(self, only):
        return [self._all[name] for name in ([only] if only else self._ordinary)]

    def _initialise(self, ago):
        for name in self._inits:
            container = self._all[name]
            if name in self._sidecars and "waiting" in container["state"]:
                self._enter(container, {"running": {"startedAt": _time(ago)}})
            elif name not in self._sidecars and "terminated" not in container["state"]:
                self._terminate(container, 0, "", ago)

    def _enter(self, container, state):
        if "terminated" in container["state"]:
            container["lastState"] = container["state"]
        container["state"] = state

    def _terminate(self, container, exit_code, reason, ago):
        end = {
            "exitCode": exit_code,
            "reason": reason or ("Error" if exit_code else "Completed"),
            "startedAt": container["state"].get("running", {}).get("startedAt"),
            "finishedAt": _time(ago),
        }
        container["state"] = {"terminated": end}

    def _phase(self):
        never = self._spec.get("restartPolicy") == "Never"
        inits = [self._all[name] for name in self._inits if name not in self._sidecars]
        if never and any(map(_has_failed, inits)):
            return "Failed"
        containers = self._chosen(None)
        if any("waiting" in c["state"] and not c["lastState"] for c in containers):
            return "Pending"
        if not all("terminated" in c["state"] for c in containers):
            return "Running"
        if not any(map(_has_failed, containers)):
            return "Succeeded"
        return "Failed" if never else "Running"

    def _publish(self, ago, phase=None):
        phase = phase or self._phase()
        ready = all("running" in container["state"] for container in self._chosen(None))
        ran = any("waiting" not in c["state"] or c["lastState"] for c in self._all.values())
        sandbox = ran and phase in ("Pending", "Running")
        why = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
        self._condition("PodScheduled", True, ago)
        self._condition("Initialized", not self._inits or phase != "Pending", ago)
        self._condition("PodReadyToStartContainers", sandbox, ago)
        for condition in ("ContainersReady", "Ready"):
            self._condition(condition, ready, ago, reason="" if ready else why)
        self.value = self.value | {
            "phase": phase,
            "startTime": self.value.get("startTime") or _time(ago),
            "containerStatuses": self._listed(self._ordinary),
            "initContainerStatuses": self._listed(self._inits),
        }
        if sandbox:
            self.value["podIP"] = self._address

    def _listed(self, names):
        containers = (self._all[name] for name in names)
        return [
            c | dict.fromkeys(("ready", "started"), "running" in c["state"]) for c in containers
        ]

    def _condition(self, name, holds, ago, **more):
        before = self._conditions.get(name, {})
        unchanged = before.get("status") == str(holds) and not ago
        since = before["lastTransitionTime"] if unchanged else _time(ago)
        condition = {"type": name, "status": str(holds), "lastTransitionTime": since}
        self._conditions[name] = condition | more
        self.value = self.value | {"conditions": list(self._conditions.values())}


def _has_failed(container):
    return bool(container["state"].get("terminated", {}).get("exitCode"))


def _time(ago):
    return (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%SZ")
