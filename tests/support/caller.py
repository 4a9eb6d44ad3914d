"""Someone who runs the commands that change a cluster."""

import subprocess
import sys
import threading

from tests.support.cli import jobtide
from tests.support.operator_rights import may
from tests.support.waiting import eventually

_RBAC = "rbac.authorization.k8s.io"
# A test run that was started in the background hands down an ignored SIGINT.
_MAIN = """
import signal
from jobtide.cli.app import main
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


class Caller:
    """A user of one namespace, with no rights but those that `allow` gives."""

    def __init__(self, control_plane, namespace):
        self._admin = control_plane.admin
        self.kubeconfig = control_plane.service_account(namespace, "caller")

    @classmethod
    def admin(cls, control_plane, namespace):
        caller, admin = cls(control_plane, namespace), control_plane.admin_kubeconfig
        caller.kubeconfig = control_plane.kubeconfig(admin.user, admin.token, namespace)
        return caller

    def allow(self, verbs, resource, *, name="", everywhere=False):
        """As in `allow("get patch", "scaledjobs.jobtide.sh")`."""
        user, home = self.kubeconfig.user, self.kubeconfig.namespace
        resource, _, group = resource.partition(".")
        rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}
        rule |= {"resourceNames": [name]} if name else {}
        kube = self._admin if everywhere else self._admin.within(home)
        kind = "ClusterRole" if everywhere else "Role"
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"generateName": f"{home}-"}}
        role = kube.create(common | {"kind": kind, "rules": [rule]})["metadata"]["name"]
        binding = {
            "kind": f"{kind}Binding",
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "User", "name": user}],
        }
        kube.create(common | binding)
        where = {"group": group, "name": name, "namespace": "" if everywhere else home}
        eventually(lambda: may(self._admin, user, verbs.split()[0], resource, **where))

    def run(self, *words):
        return jobtide(*words, env={"KUBECONFIG": str(self.kubeconfig)})

    def says(self, *words):
        """The lines that it prints, having succeeded."""
        result = self.run(*words)
        assert result.exit_code == 0, result.stderr
        return result.stdout.splitlines()

    def fails(self, *words, code=1):
        result = self.run(*words)
        assert result.exit_code == code, result.output
        return result.stderr

    def begin(self, *words):
        return Running([sys.executable, "-c", _MAIN, *words, "--kubeconfig", self.kubeconfig])


class Running:
    """A context manager for a command in a process of its own. `lines` fills as it prints."""

    def __init__(self, command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process, self.lines = subprocess.Popen(command, text=True, **output), []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()
        self.process.stdout.close()

    def hear(self, text):
        __tracebackhide__ = True
        eventually(lambda: text if any(text in line for line in self.lines) else self.lines, text)

    def wait(self):
        """The exit code."""
        self.process.wait(60)
        self._reader.join()
        return self.process.returncode

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line.rstrip("\n"))
