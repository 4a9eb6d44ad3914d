"""What a bad ScaledJob is told, and what a doubtful one is warned of."""

import pytest
from hypothesis import given, settings

from jobtide.api.scaledjob.parse import parse_scaled_job, version_of
from jobtide.manifests.problems import SpecError
from tests.support.damage import damaged
from tests.support.manifests import GRADUAL, IMMEDIATE, redis_trigger, scaled_job

STRATEGY = "spec.scalingStrategy"
OPTIONS = "metadata.annotations.jobtide.sh/options"
TRIGGER = "spec.triggers[0]"
POLICY = {"propagationPolicy": "foreground"}


def strategy(**fields):
    return scaled_job(scalingStrategy=fields)


def options(text, **spec):
    return scaled_job(metadata={"annotations": {"jobtide.sh/options": text}}, **spec)


def trigger(**fields):
    return scaled_job(redis_trigger() | fields)


def errors(manifest):
    with pytest.raises(SpecError) as caught:
        parse_scaled_job(manifest)
    return caught.value.problems


@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        (scaled_job() | {"apiVersion": "keda.sh/v1"}, "apiVersion", "or keda.sh/v1alpha1"),
        (scaled_job() | {"spec": None}, "spec", "use a mapping"),
        (scaled_job(name="a" * 64), "metadata.name", "63 characters"),
        (scaled_job(metadata={"labels": {"v": 1}}), "metadata", "in quotes"),
        (scaled_job(triggers=[]), "spec.triggers", "at least 1"),
        (scaled_job(triggers=redis_trigger()), "spec.triggers", "got a mapping; use a list"),
        (scaled_job(*[redis_trigger()] * 101), "spec.triggers", "the limit is 100"),
        (
            trigger(metadata=dict.fromkeys(map(str, range(201)), "")),
            f"{TRIGGER}.metadata",
            "is 200",
        ),
        (strategy(pendingPodConditions=["a"] * 101), f"{STRATEGY}.pendingPodConditions", "is 100"),
        (options("#" * 8193), OPTIONS, "use at most 8192"),
        (scaled_job(jobTargetRef=None), "spec.jobTargetRef", "is required"),
        (scaled_job(jobTargetRef={"template": None}), "spec.jobTargetRef.template", "indentation"),
        (scaled_job(pollingInterval=0), "spec.pollingInterval", "use 1 or more"),
        (scaled_job(pollingInterval="30s"), "spec.pollingInterval", "use a whole number"),
        (scaled_job(pollingInterval=0.5), "spec.pollingInterval", "use a whole number"),
        (scaled_job(maxReplicaCount=True), "spec.maxReplicaCount", "use a whole number"),
        (scaled_job(maxReplicaCount="5"), "spec.maxReplicaCount", "without quotes"),
        (scaled_job(maxReplicaCount=2**31), "spec.maxReplicaCount", "too large"),
        (scaled_job(minReplicaCount=-1), "spec.minReplicaCount", "use 0 or more"),
        (scaled_job(envSourceContainerName="x"), "spec.envSourceContainerName", "one of worker"),
        (scaled_job(rollout={"strategy": "slow"}), "spec.rollout.strategy", "gradual, immediate"),
        (strategy(strategy="Accurate"), f"{STRATEGY}.strategy", "one of accurate, custom"),
        (strategy(startupGrace="soon"), f"{STRATEGY}.startupGrace", "such as 90s"),
        (strategy(startupGrace=-1), f"{STRATEGY}.startupGrace", "such as 90s"),
        (strategy(startDeadline=0), f"{STRATEGY}.startDeadline", "every Job"),
        (options("a: [1"), OPTIONS, "not valid YAML"),
        (options("exact"), OPTIONS, "use a mapping"),
        (options("rollout: {strategy: x}"), f"{OPTIONS}.rollout.strategy", "use one of"),
        (trigger(type=None), f"{TRIGGER}.type", "is required"),
        (trigger(metricType="Value"), f"{TRIGGER}.metricType", "remove it"),
        (trigger(authenticationRef="x"), f"{TRIGGER}.authenticationRef", "use a mapping"),
        (trigger(metadata={"hosts": ["a"]}), f"{TRIGGER}.metadata.hosts", "quoted text"),
        (trigger(metadata={"includesHeld": "x"}), f"{TRIGGER}.metadata.includesHeld", '"true"'),
        (trigger(metadata={"staleness": "x"}), f"{TRIGGER}.metadata.staleness", "such as 90s"),
        (
            trigger(metadata={"authenticationRef": {"name": "a"}}),
            f"{TRIGGER}.metadata.authenticationRef",
            "beside metadata",
        ),
        (scaled_job(*[redis_trigger() | {"name": "a"}] * 2), "spec.triggers[1].name", "rename"),
    ],
)
def test_an_error_names_the_field_and_the_fix(manifest, field, words):
    [problem] = errors(manifest)
    assert problem.field == field
    assert words in problem.message


@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        (scaled_job(maxReplicas=5), "spec.maxReplicas", "did you mean maxReplicaCount?"),
        (scaled_job(minReplicaCount=3, maxReplicaCount=2), "spec.minReplicaCount", "holds at 2"),
        (
            scaled_job(rolloutStrategy="default", rollout={"strategy": "gradual"}),
            "spec.rolloutStrategy",
            "immediate and not gradual",
        ),
        (
            strategy(strategy="custom", customScalingRunningJobPercentage="50%"),
            f"{STRATEGY}.customScalingRunningJobPercentage",
            "the default strategy runs",
        ),
        (
            strategy(strategy="custom", customScalingRunningJobPercentage="50"),
            f"{STRATEGY}.customScalingRunningJobPercentage",
            'for half, use "0.5"',
        ),
        (strategy(customScalingQueueLengthDeduction=1), STRATEGY, "set strategy: custom"),
        (strategy(strategy="eager", startupGrace=5), f"{STRATEGY}.startupGrace", "no effect"),
        (
            strategy(pendingPodConditions=["ready"]),
            f"{STRATEGY}.pendingPodConditions",
            "did you mean Ready?",
        ),
        (scaled_job(rollout=POLICY), "spec.rollout.propagationPolicy", "set strategy: immediate"),
        (options("rolout: {}"), f"{OPTIONS}.rolout", "did you mean rollout?"),
    ],
)
def test_a_doubtful_setting_runs_with_a_warning(manifest, field, words):
    [problem] = parse_scaled_job(manifest).warnings
    assert problem.field == field
    assert words in problem.message


def test_all_errors_come_at_once():
    manifest = scaled_job(redis_trigger(staleness="x"), name="a" * 64, pollingInterval=0)
    assert [problem.field for problem in errors(manifest)] == [
        "metadata.name",
        "spec.pollingInterval",
        f"{TRIGGER}.metadata.staleness",
    ]


@pytest.mark.parametrize("manifest", [trigger(metadata="password=hunter2"), options("hunter2: *a")])
def test_a_misshapen_block_is_not_quoted_since_it_may_hold_a_secret(manifest):
    assert "hunter2" not in str(errors(manifest))


def test_bare_numbers_and_booleans_in_metadata_become_text():
    given = {"listLength": 1, "enableTLS": False, "value": 0.5, "unset": None, "includesHeld": True}
    [parsed] = parse_scaled_job(trigger(metadata=given)).triggers
    assert parsed.metadata == {"listLength": "1", "enableTLS": "false", "value": "0.5"}
    assert parsed.includes_held is True


@pytest.mark.parametrize(("given", "seconds"), [(0, 0), (90, 90), ("90", 90), ("1m30s", 90)])
def test_a_bare_number_is_seconds(given, seconds):
    manifest = scaled_job(redis_trigger(staleness=given), scalingStrategy={"startupGrace": given})
    parsed = parse_scaled_job(manifest)
    assert (parsed.scaling.startup_grace_s, parsed.triggers[0].stale_s) == (seconds, seconds)


@pytest.mark.parametrize(
    ("manifest", "rollout", "name"),
    [
        (scaled_job(), "gradual", "exact"),
        (scaled_job(group="keda.sh"), "gradual", "default"),
        (scaled_job(rollout={"strategy": "default"}), "immediate", "exact"),
        (
            scaled_job(rollout={"strategy": ""}, scalingStrategy={"strategy": ""}),
            "gradual",
            "exact",
        ),
        (
            options(
                "{rollout: {strategy: gradual}, scalingStrategy: {strategy: exact}}",
                group="keda.sh",
                rolloutStrategy="immediate",
                scalingStrategy={"strategy": "eager"},
            ),
            "gradual",
            "exact",
        ),
    ],
)
def test_the_annotation_outranks_spec_which_outranks_the_group(manifest, rollout, name):
    parsed = parse_scaled_job(manifest)
    assert (parsed.rollout, parsed.scaling.strategy, parsed.warnings) == (rollout, name, ())


FULL = options(
    "rollout: {strategy: gradual}",
    triggers=[redis_trigger(staleness="1s") | {"name": "a", "authenticationRef": {"name": "a"}}],
    envSourceContainerName="worker",
    scalingStrategy={
        "strategy": "custom",
        "customScalingRunningJobPercentage": "0.5",
        "startDeadline": 60,
        "pendingPodConditions": ["Ready"],
    },
)


@settings(max_examples=500)
@given(damaged([FULL]))
def test_any_values_give_a_scaled_job_or_short_messages(manifests):
    try:
        problems = parse_scaled_job(manifests[0]).warnings
    except SpecError as error:
        assert (problems := error.problems)
    assert all(problem.field and len(problem.message) < 400 for problem in problems)


@pytest.mark.parametrize(
    ("manifest", "flag", "rollout"),
    [
        (scaled_job(group="keda.sh"), None, "gradual"),
        (scaled_job(group="keda.sh"), "immediate", "immediate"),
        (scaled_job(group="keda.sh", rolloutStrategy="default"), "gradual", "immediate"),
        (scaled_job(group="keda.sh", rollout=POLICY), None, "immediate"),
        (scaled_job(group="keda.sh", rollout=POLICY), "gradual", "gradual"),
        (scaled_job(group="keda.sh", rollout=POLICY | GRADUAL), "immediate", "gradual"),
        (scaled_job(group="keda.sh", rollout={"propagationPolicy": ""}), None, "gradual"),
        (options(f"rollout: {POLICY}", group="keda.sh"), None, "immediate"),
        (scaled_job(rollout=POLICY), None, "gradual"),
        (scaled_job(), "immediate", "gradual"),
    ],
)
def test_a_rollout_is_gradual_unless_something_asks_otherwise(manifest, flag, rollout):
    parsed = parse_scaled_job(manifest, default_rollout=flag)
    assert parsed.rollout == rollout
    assert version_of(manifest, default_rollout=flag) == parsed.version


@pytest.mark.parametrize(
    ("manifest", "rollout"),
    [
        (scaled_job(rollout=IMMEDIATE, triggers=[]), "immediate"),
        (scaled_job(rollout=IMMEDIATE, rolloutStrategy="gradal"), "gradual"),
        (options("rollout: {strategy: gradal}", rollout=IMMEDIATE), "gradual"),
        (options("rollout: [", rollout=IMMEDIATE), "gradual"),
    ],
)
def test_an_invalid_scaled_job_asks_for_immediate_only_if_that_is_clear(manifest, rollout):
    version = version_of(manifest)
    assert (version.revision, version.rollout) == (parse_scaled_job(scaled_job()).revision, rollout)
