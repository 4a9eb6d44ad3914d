"""`jobtide operator`, and `jobtide crds`, which prints what a cluster needs for it."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from jobtide.cli.options import RECURSION_LIMIT, LogFormat, LogLevel
from jobtide.cli.output import fail


def operator(
    groups: Annotated[
        str,
        typer.Option(
            help="The API groups to serve, separated by commas.",
            show_default="jobtide.sh, and keda.sh if its CRDs are jobtide's",
        ),
    ] = "",
    default_rollout: Annotated[
        Literal["immediate", "gradual"] | None,
        typer.Option(
            help="The rollout strategy of keda.sh ScaledJobs that name none.",
            show_default="gradual, or immediate with a propagationPolicy",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Write nothing, and log what would be done.")
    ] = False,
    leader_elect: Annotated[
        bool, typer.Option("--leader-elect", help="Elect a leader, so that only one replica acts.")
    ] = False,
    leader_election_id: Annotated[
        str, typer.Option(help="The name of the leader's Lease, in POD_NAMESPACE.")
    ] = "operator.jobtide.sh",
    metrics_bind_address: Annotated[
        str, typer.Option(help="Where to serve /metrics, `explain` and `top`. 0 turns it off.")
    ] = ":8080",
    metrics_secure_bind_address: Annotated[
        str,
        typer.Option(
            help="Where to serve them over HTTPS. /metrics then needs a token on both ports.",
            show_default="off",
        ),
    ] = "0",
    external_metrics_bind_address: Annotated[
        str,
        typer.Option(
            help="Where to serve the external metrics API, which keda.sh ScaledObjects need.",
            show_default="off",
        ),
    ] = "0",
    external_metrics_service: Annotated[
        str,
        typer.Option(help="That API's Service in POD_NAMESPACE, for a self-signed certificate."),
    ] = "jobtide-external-metrics",
    cert_dir: Annotated[
        Path | None,
        typer.Option(
            help="A folder with tls.crt and tls.key for HTTPS.",
            show_default="a self-signed certificate",
        ),
    ] = None,
    metrics_cert_dir: Annotated[
        Path | None,
        typer.Option(
            help="The same, for --metrics-secure-bind-address alone.", show_default="--cert-dir"
        ),
    ] = None,
    enable_opentelemetry_metrics: Annotated[
        bool,
        typer.Option(
            "--enable-opentelemetry-metrics",
            help="Also push KEDA's metrics over OTLP, as the OTEL_ variables say.",
        ),
    ] = False,
    k8s_cluster_name: Annotated[
        str, typer.Option(help="Names this cluster in CloudEvents.")
    ] = "kubernetes-default",
    health_probe_bind_address: Annotated[
        str, typer.Option(help="Where to serve /healthz and /readyz. 0 turns it off.")
    ] = ":8081",
    kube_api_qps: Annotated[
        float, typer.Option(help="The most API requests a second.", show_default="no limit")
    ] = 0,
    kube_api_burst: Annotated[
        int, typer.Option(min=1, help="How many requests may exceed that rate in a burst.")
    ] = 30,
    policy: Annotated[
        Path | None, typer.Option(help="A file that limits what tenants may use.")
    ] = None,
    ca_dir: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of CAs for triggers. Repeatable.", show_default="/custom/ca"),
    ] = None,
    filepath_auth_root_path: Annotated[
        Path | None, typer.Option(help="The folder that `filePath` authentication may read.")
    ] = None,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Run ScaledJobs and ScaledObjects on Kubernetes.

    It uses KUBECONFIG or the pod's service account. WATCH_NAMESPACE limits it to some namespaces.
    """
    import asyncio

    from jobtide.api.policy import load_policy
    from jobtide.cli import logs
    from jobtide.kube.connect import connect
    from jobtide.operator.main import Listeners, operate, tune_interpreter
    from jobtide.operator.process import Options

    async def run() -> None:
        async with connect(prefer_pod=True, qps=max(kube_api_qps, 0), burst=kube_api_burst) as api:
            home = os.environ.get("POD_NAMESPACE") or api.namespace
            environ = {**os.environ, "POD_NAMESPACE": home}
            options = Options(
                policy=load_policy(
                    policy,
                    ca_dirs=ca_dir or (),
                    file_path_root=filepath_auth_root_path,
                    environ=environ,
                ),
                namespaces=tuple(dict.fromkeys(watched.replace(",", " ").split())),
                groups=served,
                default_rollout=default_rollout,
                lease=(home, leader_election_id) if leader_elect else None,
                dry_run=dry_run,
                cluster_name=k8s_cluster_name,
            )
            listeners = Listeners(
                health=health_probe_bind_address,
                metrics=metrics_bind_address,
                secure_metrics=metrics_secure_bind_address,
                metrics_cert_dir=metrics_cert_dir or cert_dir,
                external_metrics=external_metrics_bind_address,
                cert_dir=cert_dir,
                service=(home, external_metrics_service),
            )
            await operate(api, options, listeners, opentelemetry=enable_opentelemetry_metrics)

    if cert_dir and metrics_secure_bind_address == external_metrics_bind_address == "0":
        fail(
            "--cert-dir is for HTTPS; also set --metrics-secure-bind-address"
            " or --external-metrics-bind-address"
        )
    if metrics_cert_dir and metrics_secure_bind_address == "0":
        fail("--metrics-cert-dir is for HTTPS; also set --metrics-secure-bind-address")
    if dry_run and external_metrics_bind_address != "0":
        fail("--external-metrics-bind-address would steer HPAs; leave it out under --dry-run")
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", external_metrics_service):
        fail(f"--external-metrics-service: got {external_metrics_service!r}; use a Service's name")
    served, watched = _parse_groups(groups), os.environ.get("WATCH_NAMESPACE", "")
    logs.configure(log_level, json=log_format == "json")
    sys.setrecursionlimit(RECURSION_LIMIT)
    tune_interpreter()
    asyncio.run(run())


def crds(
    groups: Annotated[
        str,
        typer.Option(help="With commas. Add keda.sh only without KEDA, whose CRDs it replaces."),
    ] = "jobtide.sh",
) -> None:
    """Print the CustomResourceDefinitions."""
    import json

    import yaml

    from jobtide.api.crds import crds as definitions

    # Through JSON, so that parts that are shared are written out and not as YAML aliases.
    documents = json.loads(json.dumps(definitions(_parse_groups(groups))))
    typer.echo(yaml.safe_dump_all(documents, sort_keys=False, explicit_start=True), nl=False)


def _parse_groups(text: str) -> tuple[str, ...]:
    from jobtide.api.groups import GROUPS

    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if unknown := [name for name in names if name not in GROUPS]:
        fail(f"--groups: got {unknown[0]!r}; use {' or '.join(GROUPS)}, or both with a comma")
    return names
