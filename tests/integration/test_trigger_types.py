"""Triggers other than Redis, from the real server to Jobs."""

from azure.storage.queue import QueueClient

from tests.support.applied import Applied
from tests.support.manifests import authentication, job, scaled_job, secret, signed_in
from tests.support.waiting import consistently, eventually


def test_an_azure_queue_gets_one_job_a_message_while_workers_hold_them(
    kube, kubelet, azurite, operator
):
    kube.apply(secret("storage", connection=azurite.connection_string))
    reference = {"parameter": "connection", "name": "storage", "key": "connection"}
    login = kube.apply(authentication(secretTargetRef=[reference]))
    metadata = {"queueName": kube.namespace, "queueLength": "1"}
    trigger = signed_in({"type": "azure-queue", "metadata": metadata}, login)
    held = {}
    with QueueClient.from_connection_string(azurite.connection_string, kube.namespace) as client:
        client.create_queue()
        work = Applied(kube, scaled_job(trigger, pollingInterval=1))
        for wave in (3, 2):
            for _ in range(wave):
                client.send_message("work")
            eventually(lambda wave=wave: len(kubelet.running()), len(held) + wave)
            for pod in set(kubelet.running()) - held.keys():
                held[pod] = client.receive_message(visibility_timeout=600)

        for pod, message in held.items():
            client.delete_message(message)
            kubelet.finish(pod)

    work.wait_for("Active", "False")
    eventually(work.slots, (0, 0, 0))
    assert [job["status"]["succeeded"] for job in work.jobs()] == [1] * 5


def test_a_prometheus_query_scales_once_exact_is_told_what_it_counts(
    kube, prometheus_server, operator
):
    def trigger(**more):
        query = {"serverAddress": prometheus_server.url, "query": "vector(5)", "threshold": "2"}
        return {"type": "prometheus", "metadata": query | more}

    keda = Applied(kube, scaled_job(trigger(), name="keda", group="keda.sh", pollingInterval=1))
    exact = Applied(kube, scaled_job(trigger(), pollingInterval=1))

    eventually(lambda: len(keda.jobs()), 3)
    exact.wait_for("Ready", "False", saying="spec.triggers[0].metadata.includesHeld")
    assert exact.jobs() == []
    exact.edit(triggers=[trigger(includesHeld="true")])
    eventually(lambda: len(exact.jobs()), 3)
    consistently(lambda: len(kube.list("Job")), 6, seconds=1.5)


def test_a_workload_is_its_unfinished_pods(kube, kubelet, operator):
    template = {"metadata": {"labels": {"app": "web"}}}
    kube.create(job(parallelism=4, template=template))
    eventually(lambda: len(kubelet.running()), 4)
    kubelet.finish(kubelet.running()[0])

    def deploy(name, selector="app in (web, api)", **more):
        metadata = {"podSelector": selector, "value": "1", **more}
        trigger = {"type": "kubernetes-workload", "metadata": metadata}
        return Applied(kube, scaled_job(trigger, name=name, pollingInterval=1))

    pods, nodes = deploy("pods"), deploy("nodes", groupByNode="true")
    broken = deploy("broken", "app in web")

    eventually(lambda: (pods.slots(), nodes.slots()), ((0, 3, 0), (0, 1, 0)))
    broken.wait_for("Ready", "False", saying="unable to parse")


def test_a_cron_window_holds_its_jobs(kube, operator):
    def deploy(name, start, end):
        metadata = {"timezone": "Europe/Lisbon", "start": start, "end": end, "desiredReplicas": "2"}
        return Applied(kube, scaled_job({"type": "cron", "metadata": metadata}, name=name))

    inside = deploy("inside", "1 0 29 2 *", "0 0 29 2 *")
    outside = deploy("outside", "0 0 29 2 *", "1 0 29 2 *")

    eventually(lambda: len(inside.jobs()), 2)
    outside.wait_for("Active", "False")
    assert outside.jobs() == []


def test_a_number_in_a_secret_starts_jobs_between_polls(kube, operator):
    kube.apply(secret("backlog", size="0"))
    source = {"resourceKind": "Secret", "resourceName": "backlog", "key": "size"}
    metadata = source | {"targetValue": "1", "includesHeld": "true"}
    trigger = {"type": "kubernetes-resource", "metadata": metadata}
    work = Applied(kube, scaled_job(trigger, pollingInterval=3600))
    work.wait_for("Active", "False")

    kube.apply(secret("backlog", size="2"))
    eventually(lambda: len(work.jobs()), 2)
