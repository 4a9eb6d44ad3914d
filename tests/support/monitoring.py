"""A real Prometheus with the shipped alerts, and the dashboard's queries."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.support.process import http_get
from tests.support.programs import program
from tests.support.servers import PrometheusServer
from tests.support.waiting import eventually

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"
VARIABLES = {
    "$namespace": ".*",
    "$scaledjob": ".*",
    "$scaledobject": ".*",
    "$__rate_interval": "10m",
}


def run_promtool(folder, **test):
    """Run one of promtool's unit tests, with the shipped rules and a sample a minute."""
    path, rules = folder / "test.json", str(MONITORING / "alerts.yaml")
    path.write_text(json.dumps({"rule_files": [rules], "tests": [{"interval": "1m", **test}]}))
    command = [program("promtool"), "test", "rules", path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def first_query(title):
    """Of the dashboard's panel with this title."""
    (panel,) = (each for each in _dashboard()["panels"] if each["title"] == title)
    return _filled(panel["targets"][0]["expr"])


def _dashboard():
    return json.loads((MONITORING / "dashboard.json").read_text())


def _filled(expression):
    for variable, value in VARIABLES.items():
        expression = expression.replace(variable, value)
    return expression


class Prometheus(PrometheusServer):
    """It has the shipped rules, which fire at once."""

    def __init__(self, folder, *operators):
        rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
        self.rules = {r["alert"]: r for group in rules["groups"] for r in group["rules"]}
        self.groups = {g["name"]: {r["alert"] for r in g["rules"]} for g in rules["groups"]}
        for rule in self.rules.values():
            rule["for"] = "0s"
        (folder / "rules.json").write_text(json.dumps(rules))
        targets = [operator.metrics_url.removeprefix("http://") for operator in operators]
        job = {"job_name": "jobtide", "static_configs": [{"targets": targets}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(folder / "rules.json")],
            "scrape_configs": [job],
        }
        super().__init__(folder, config=config)

    def query(self, expression):
        found = self._get(f"query?{urlencode({'query': _filled(expression)})}")["result"]
        return [series for series in found if series["value"][1] != "NaN"]

    def alerts(self):
        return self._get("alerts")["alerts"]

    def firing(self):
        """Each alert's objects. A loaded machine may well be slow, so that one is left out."""
        found = {}
        for labels in (alert["labels"] for alert in self.alerts()):
            found.setdefault(labels["alertname"], set()).add(
                labels.get("scaledjob", labels.get("scaledobject"))
            )
        return {name: about for name, about in found.items() if name != "JobtideSlow"}

    def check_annotations(self):
        for alert in self.alerts():
            assert not re.search("{{|<no value>|error", str(alert["annotations"]))

    def check_dashboard(self, row=""):
        """Every query in this row, or above the first, finds series that its legend fits."""
        dashboard = _dashboard()
        rows = {"": (panels := [])}
        for panel in dashboard["panels"]:
            if panel["type"] == "row":
                rows[panel["title"]] = panels = []
            else:
                panels.append(panel)
        for panel in rows[row]:
            for target in panel["targets"]:
                series = eventually(lambda target=target: self.query(target["expr"]))
                legend = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
                assert set(legend) <= series[0]["metric"].keys(), panel["title"]
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.+), (\w+)\)", variable["query"]
            ).groups()
            if label != ("scaledjob" if row == "ScaledObjects" else "scaledobject"):
                assert label in self.query(selector)[0]["metric"]

    def _get(self, path):
        return json.loads(http_get(f"{self.url}/api/v1/{path}"))["data"]
