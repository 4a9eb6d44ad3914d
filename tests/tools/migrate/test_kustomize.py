"""The real Kustomize builds the same objects after a migration as before it."""

import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings

from tests.support.cli import jobtide
from tests.support.damage import damaged
from tests.support.manifests import authentication, merged, redis_trigger, scaled_job, signed_in
from tests.support.programs import program
from tests.support.scaled_objects import CPU, QUEUE, changed, formula

KEDA = "keda.sh/v1alpha1"
LOGIN = authentication(
    group="keda.sh", secretTargetRef=[{"parameter": "password", "name": "redis", "key": "k"}]
)
JOB = scaled_job(signed_in(redis_trigger(), LOGIN), group="keda.sh", maxReplicaCount=8)
UNKNOWN_TYPE = {"type": "zzz"}
WEB = {
    "apiVersion": KEDA,
    "kind": "ScaledObject",
    "metadata": {"name": "web"},
    "spec": {"scaleTargetRef": {"name": "web"}, "maxReplicaCount": 8, "triggers": [UNKNOWN_TYPE]},
}
"""It stays with KEDA, since jobtide lacks its trigger."""
USER = merged(WEB, {"spec": {"triggers": JOB["spec"]["triggers"]}})
TARGET = {"group": "keda.sh", "version": "v1alpha1", "kind": "ScaledJob", "name": "work"}
RAISE = [{"op": "replace", "path": "/spec/maxReplicaCount", "value": 64}]
LIMITS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "limits"}}
REPLACEMENT = {
    "source": {"kind": "ConfigMap", "name": "limits", "fieldPath": "data.most"},
    "targets": [{"select": TARGET, "fieldPaths": ["spec.maxReplicaCount"]}],
}


def merge(**spec):
    return {"apiVersion": KEDA, "kind": "ScaledJob", "metadata": {"name": "work"}, "spec": spec}


def block(value):
    return yaml.safe_dump(value)


def transformer(kind, **fields):
    return {"apiVersion": "builtin", "kind": kind, "metadata": {"name": "t"}} | fields


MERGE = merge(maxReplicaCount=64)


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, overlay, files=None, base=(LOGIN, JOB)):
        everything = {
            "../../base/kustomization.yaml": {"resources": ["objects.yaml"]},
            "../../base/objects.yaml": yaml.safe_dump_all(base),
            "kustomization.yaml": overlay
            if isinstance(overlay, str)
            else overlay | {"resources": ["../../base", *overlay.get("resources", ())]},
        }
        (self.root / "overlays/prod").mkdir(parents=True)
        for name, value in (everything | (files or {})).items():
            path = (self.root / "overlays/prod" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(value if isinstance(value, str) else block(value))

    def build(self):
        command = [program("kubectl"), "kustomize", self.root / "overlays/prod"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return {each["kind"]: each for each in yaml.safe_load_all(done.stdout)}

    def migrate(self, named="."):
        return jobtide("migrate", "--write", self.root / named)

    def texts(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "repository/.git").mkdir(parents=True)
    return Project(tmp_path / "repository")


def moved(built, *, keeps_strategy=False):
    """What a build should give after the migration."""
    wanted = {
        kind: each | {"apiVersion": each["apiVersion"].replace("keda.sh", "jobtide.sh")}
        for kind, each in built.items()
    } | {kind: each for kind, each in built.items() if kind == "ScaledObject"}
    spec = wanted["ScaledJob"]["spec"]
    if keeps_strategy:
        spec = merged({"scalingStrategy": {"strategy": "default"}}, spec)
    else:
        held = {"metadata": {"includesHeld": "true"}}
        spec = spec | {"triggers": [merged(trigger, held) for trigger in spec["triggers"]]}
    return wanted | {"ScaledJob": wanted["ScaledJob"] | {"spec": spec}}


RAISES = {
    "an inline JSON patch": ({"patches": [{"target": TARGET, "patch": block(RAISE)}]}, {}),
    "a JSON patch in a file": (
        {"patches": [{"target": TARGET, "path": "p.json"}]},
        {"p.json": json.dumps(RAISE)},
    ),
    "a pattern": (
        {"patches": [{"target": {"group": r"keda\.s.", "name": "w.*"}, "patch": block(RAISE)}]},
        {},
    ),
    "a test of the version": (
        {
            "patches": [
                {
                    "target": {"kind": "ScaledJob"},
                    "patch": block([{"op": "test", "path": "/apiVersion", "value": KEDA}, *RAISE]),
                }
            ]
        },
        {},
    ),
    "patchesJson6902": ({"patchesJson6902": [{"target": TARGET, "path": "p"}]}, {"p": RAISE}),
    "a merge patch in a file": ({"patches": [{"path": "p.yaml"}]}, {"p.yaml": MERGE}),
    "a merge patch with a target": (
        {"patches": [{"path": "p.yaml", "target": TARGET}]},
        {"p.yaml": {"kind": "any", "metadata": {"name": "any"}, "spec": MERGE["spec"]}},
    ),
    "an inline merge patch": ({"patches": [{"patch": block(MERGE)}]}, {}),
    "a block of text": (
        "resources: [../../base]\r\npatches:\r\n- patch: |- # for keda\r\n    # keda\r\n"
        + "".join(f"    {line}\r\n" for line in block(MERGE).splitlines()),
        {},
    ),
    "patchesStrategicMerge": ({"patchesStrategicMerge": ["p.yaml"]}, {"p.yaml": MERGE}),
    "inline patchesStrategicMerge": ({"patchesStrategicMerge": [block(MERGE)]}, {}),
    "replacements": (
        {"resources": ["c.yaml"], "replacements": [REPLACEMENT]},
        {"c.yaml": LIMITS | {"data": {"most": "64"}}},
    ),
    "replacements in a file": (
        {"resources": ["c.yaml"], "replacements": [{"path": "r.yaml"}]},
        {"c.yaml": LIMITS | {"data": {"most": "64"}}, "r.yaml": [REPLACEMENT]},
    ),
    "a component": (
        {"components": ["../../large"]},
        {
            "../../large/kustomization.yaml": {
                "apiVersion": "kustomize.config.k8s.io/v1alpha1",
                "kind": "Component",
                "patches": [{"path": "p.yaml"}],
            },
            "../../large/p.yaml": MERGE,
        },
    ),
    "a transformer": (
        {"transformers": ["t.yaml"]},
        {"t.yaml": transformer("PatchTransformer", target=TARGET, patch=block(RAISE))},
    ),
    "an inline patch in an inline transformer": (
        {"transformers": [block(transformer("PatchTransformer", patch=json.dumps(MERGE)))]},
        {},
    ),
    "a renamed object": (
        {"patches": [{"patch": block(MERGE | {"metadata": {"name": "eu-work"}})}]},
        {"../../base/kustomization.yaml": {"resources": ["objects.yaml"], "namePrefix": "eu-"}},
    ),
}


@pytest.mark.parametrize(
    ("case", "named"),
    [
        *((case, "base") for case in RAISES),
        *itertools.product(
            ["an inline JSON patch", "a merge patch in a file", "a merge patch with a target"],
            [".", "overlays/prod"],
        ),
    ],
)
def test_an_overlay_keeps_its_maximum_whichever_folder_is_given(project, case, named):
    project.write(*RAISES[case])
    before = project.build()
    assert before["ScaledJob"]["spec"]["maxReplicaCount"] == 64
    result = project.migrate(named)
    assert result.exit_code == 0, result.stderr
    assert project.build() == moved(before)
    texts = project.texts()
    assert project.migrate(named).stderr == "0 objects migrated\n"
    assert project.texts() == texts


def test_with_no_repository_overlays_are_found_beside_the_base(tmp_path):
    project = Project(tmp_path / "app")
    project.write(*RAISES["a merge patch in a file"])
    before = project.build()
    told = project.migrate("base/objects.yaml").stderr
    assert project.build() == moved(before)
    assert f"overlays were looked for only in {project.root}." in told
    assert "p.yaml:1: warning: is not among the files named, but changes too" in told


@pytest.mark.parametrize("ignored", [None, "", ".k8s"], ids=["no repository", "kept", "ignored"])
def test_overlays_are_found_in_a_hidden_folder(tmp_path, monkeypatch, ignored):
    monkeypatch.chdir(tmp_path)
    if ignored is not None:
        subprocess.run(["git", "init", "-q"], check=True)
        (tmp_path / ".gitignore").write_text(ignored)
    project = Project(tmp_path / ".k8s")
    project.write(*RAISES["an inline JSON patch"])
    before = project.build()
    assert project.migrate("base").exit_code == 0
    assert project.build() == moved(before)


@pytest.mark.parametrize(("folder", "group"), [(".cache", "jobtide.sh"), (".deploy", "keda.sh")])
def test_a_hidden_folder_is_passed_over_only_if_git_ignores_it(project, folder, group):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    project.write({}, {f"../../{folder}/web.yaml": USER, "../../.gitignore": ".cache"})
    project.migrate("base")
    assert project.build()["TriggerAuthentication"]["apiVersion"] == f"{group}/v1alpha1"


@pytest.mark.parametrize("named", [".", "base", "overlays/prod", "overlays/prod/p.yaml"])
def test_nothing_is_printed_in_the_place_of_a_build(project, named):
    project.write(*RAISES["a merge patch in a file"])
    texts = project.texts()
    result = jobtide("migrate", project.root / named)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--write, or `kustomize build DIR | jobtide migrate -`" in result.stderr
    assert ("p.yaml:1: note: the group becomes" in result.stderr) == ("p.yaml" not in named)
    assert project.texts() == texts


def test_a_kustomization_with_no_suffix_also_makes_its_folder_a_build(project):
    project.write({"resources": ["web.yaml"]}, {"web.yaml": WEB})
    folder = project.root / "overlays/prod"
    (folder / "kustomization.yaml").rename(folder / "Kustomization")
    result = jobtide("migrate", folder)
    assert (result.exit_code, result.stdout) == (2, "")


def test_without_write_no_file_changes_and_only_what_was_named_is_printed(project):
    project.write(*RAISES["a merge patch in a file"])
    texts = project.texts()
    result = jobtide("migrate", project.root / "base/objects.yaml")
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(result.stdout)] == [
        "login",
        "work",
    ]
    assert "p.yaml:1: note: the group becomes jobtide.sh" in result.stderr
    assert project.texts() == texts


def test_configurations_labels_and_variables_follow_the_objects(project):
    jobs = {"group": "keda.sh", "kind": "ScaledJob"}
    logins = {"group": "keda.sh", "kind": "TriggerAuthentication"}
    reference = jobs | {"path": "spec/triggers/authenticationRef/name"}
    labels = jobs | {"path": "spec/jobTargetRef/template/metadata/labels", "create": True}
    overlay = {
        "namePrefix": "prod-",
        "configurations": ["c.yaml"],
        "labels": [{"pairs": {"group": "keda.sh"}, "fields": [labels]}],
        "commonAnnotations": {"job": "$(JOB)"},
        "vars": [
            {"name": "JOB", "objref": {"apiVersion": KEDA, "kind": "ScaledJob", "name": "work"}}
        ],
    }
    project.write(overlay, {"c.yaml": {"nameReference": [logins | {"fieldSpecs": [reference]}]}})
    before = project.build()
    spec = before["ScaledJob"]["spec"]
    assert spec["triggers"][0]["authenticationRef"]["name"] == "prod-login"
    assert spec["jobTargetRef"]["template"]["metadata"]["labels"] == {"group": "keda.sh"}
    assert before["ScaledJob"]["metadata"]["annotations"] == {"job": "prod-work"}
    assert project.migrate("base").exit_code == 0
    assert project.build() == moved(before)


@pytest.mark.parametrize("key", ["patches", "patchesJson6902"])
def test_a_target_that_also_selects_what_stays_with_keda_selects_both(project, key):
    patch = {"target": {"group": "keda.sh", "name": "w.*"}, "patch": block(RAISE)}
    web = merged(WEB, {"spec": {"maxReplicaCount": None, "minReplicaCount": 1}})
    project.write(
        {key: [patch], "patchesStrategicMerge": ["p.yaml"]}, {"p.yaml": web}, [LOGIN, JOB, WEB]
    )
    before = project.build()
    assert project.migrate().exit_code == 1
    assert project.build() == moved(before)
    assert before["ScaledObject"]["spec"]["maxReplicaCount"] == 64


def test_authentication_stays_while_an_overlays_own_object_uses_it(project):
    project.write({"resources": ["web.yaml"]}, {"web.yaml": USER})
    before = project.build()
    project.migrate("base")
    assert project.build() == moved(before) | {"TriggerAuthentication": LOGIN}


def test_a_link_to_a_named_file_is_not_another_user_of_its_authentication(project):
    project.write({}, {"../../jobs/job.yaml": JOB}, base=[LOGIN])
    (project.root / "link.yaml").symlink_to("jobs/job.yaml")
    result = jobtide("migrate", "--write", project.root / "base", project.root / "jobs")
    assert (result.exit_code, login_group(project)) == (0, "jobtide.sh")


def web_using(name, **metadata):
    trigger = redis_trigger() | {"authenticationRef": {"name": name}}
    return merged(WEB, {"metadata": metadata, "spec": {"triggers": [trigger, UNKNOWN_TYPE]}})


def on_web(path, value):
    steps = [{"op": "add", "path": f"/spec/triggers/{path}", "value": value}]
    return {"patches": [{"target": {"kind": "ScaledObject"}, "patch": block(steps)}]}


def login_group(project):
    login, *_ = yaml.safe_load_all((project.root / "base/objects.yaml").read_text())
    return login["apiVersion"].partition("/")[0]


RENAME = {"select": {"kind": "ScaledObject"}, "fieldPaths": ["spec.triggers.*.authenticationRef"]}


@pytest.mark.parametrize(
    "overlay",
    [
        {"patches": [{"patch": block(USER)}]},
        on_web("-", JOB["spec"]["triggers"][0]),
        on_web("0/authenticationRef", {"name": "login"}),
        on_web("0/authenticationRef/name", "login"),
        {"replacements": [REPLACEMENT | {"targets": [RENAME]}]},
        {
            "resources": ["https://example.com/base"],
            "patches": [{"patch": block(merged(USER, {"metadata": {"name": "theirs"}}))}],
        },
    ],
)
def test_authentication_stays_while_a_patch_gives_it_to_what_stays(project, overlay):
    project.write(overlay, base=[LOGIN, JOB, web_using("other")])
    result = project.migrate("base")
    assert (result.exit_code, login_group(project)) == (1, "keda.sh")
    assert "1 object migrated" in result.stderr


def test_a_job_stays_if_a_patch_gives_it_authentication_that_jobtide_cannot_use(project):
    login = merged(LOGIN, {"spec": {"podIdentity": {"provider": "spiffe"}}})
    job = merged(JOB, {"spec": {"triggers": [redis_trigger()]}})
    project.write(merging(triggers=JOB["spec"]["triggers"]), base=[login, job])
    texts = project.texts()
    assert "jobtide cannot use TriggerAuthentication login" in project.migrate("base").stderr
    assert project.texts() == texts


IN_DEV = merged(LOGIN, {"metadata": {"namespace": "dev"}})
FLUX_USER = {
    "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
    "kind": "Kustomization",
    "spec": on_web("0/authenticationRef/name", "login"),
}


@pytest.mark.parametrize(
    ("overlay", "files", "group"),
    [
        ({}, {"so.yaml": USER, "kustomization.yaml": {"resources": ["so.yaml"]}}, "keda.sh"),
        ({}, {"so.json": json.dumps(USER)}, "keda.sh"),
        ({}, {"so.yaml": block(USER) + "{{ include }}\n"}, "keda.sh"),
        ({}, {"flux.yaml": FLUX_USER}, "keda.sh"),
        ({}, {"so.yaml": web_using("${LOGIN}")}, "keda.sh"),
        ({"namePrefix": "eu-"}, {"so.yaml": web_using("eu-login")}, "keda.sh"),
        ({"namespace": "prod"}, {"so.yaml": web_using("login", namespace="prod")}, "keda.sh"),
        ({}, {"so.yaml": web_using("eu-login")}, "jobtide.sh"),
        ({}, {"words.json": json.dumps(["authenticationRef", "x" * 300, "login"])}, "jobtide.sh"),
        ({}, {"so.yaml": web_using("login", namespace="prod")}, "jobtide.sh"),
        ({}, {"so.yaml": USER, "own.yaml": LOGIN}, "jobtide.sh"),
        (
            {"patches": [{"path": "../../web/p.yaml"}]},
            {"p.yaml": merge(triggers=JOB["spec"]["triggers"])},
            "jobtide.sh",
        ),
    ],
)
def test_authentication_stays_if_another_file_may_use_it(project, overlay, files, group):
    project.write(overlay, {f"../../web/{name}": f for name, f in files.items()}, [IN_DEV, JOB])
    assert project.migrate("overlays/prod").exit_code == 0
    assert login_group(project) == group


def test_the_patches_of_an_object_that_cannot_move_stay(project):
    job = merged(JOB, {"spec": {"triggers": [{"type": "zzz"}]}})
    project.write(*RAISES["a merge patch in a file"], [job])
    texts = project.texts()
    assert project.migrate().exit_code == 1
    assert project.texts() == texts


def operation(op, path, value=None):
    return {
        "patches": [{"target": TARGET, "patch": block([{"op": op, "path": path, "value": value}])}]
    }


def merging(**spec):
    return {"patches": [{"patch": block(merge(**spec))}]}


@pytest.mark.parametrize(
    ("overlay", "spec"),
    [
        (merging(triggers=[redis_trigger(list_name="prod")]), {}),
        (merging(triggers=[redis_trigger()]), {"triggers": None}),
        (merging(scalingStrategy={"strategy": "accurate"}), {}),
        (merging(scalingStrategy={"multipleScalersCalculation": "sum"}), {}),
        (operation("add", "/spec/triggers/-", redis_trigger()), {"scalingStrategy": {}}),
        (operation("add", "/spec/scalingStrategy", {"strategy": "eager"}), {}),
        (
            operation("add", "/spec/triggers/0/metadata/listName", "prod"),
            {"triggers": [redis_trigger(listName=None)]},
        ),
    ],
)
def test_the_strategy_stays_where_an_overlay_patches_it_or_the_triggers(project, overlay, spec):
    project.write(overlay, base=[merged(JOB, {"spec": spec})])
    before = project.build()
    result = project.migrate("base")
    assert project.build() == moved(before, keeps_strategy=True)
    assert "stays default, since Kustomize patches the triggers or the strategy" in result.stderr


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        (operation("add", "/spec/scalingStrategy", {"backoff": True}), "set strategy: default"),
        (merging(rollout={"propagationPolicy": None}), "set strategy: gradual"),
        (merging(scalingStrategy=None), "set strategy: default"),
        (merging(triggers=[{"type": "zzz"}]), 'unknown type "zzz"'),
        (merging(jobTargetRef={"restartPolicy": "Never"}), "jobtide.sh would refuse it"),
        (
            {"replacements": [REPLACEMENT | {"targets": [{"select": {"group": "keda.sh"}}]}]},
            "may apply to ScaledObject web",
        ),
        (
            'resources: [../../base]\npatches: [{target: {group: "\\x6beda.sh"}, patch: "[]"}]',
            "would no longer select what is migrated",
        ),
    ],
)
def test_what_cannot_be_carried_over_stops_it_before_any_file_changes(project, overlay, words):
    project.write(overlay, base=[JOB, WEB])
    texts = project.texts()
    result = project.migrate("base")
    assert result.exit_code == 1
    errors = [line for line in result.stderr.splitlines() if "ScaledObject web: spec" not in line]
    assert words in errors[0]
    assert project.texts() == texts


@pytest.mark.parametrize("triggers", [[QUEUE], None], ids=["replaced", "left to the overlay"])
def test_a_scaled_object_moves_with_its_patches(project, triggers):
    patch = changed("keda.sh", triggers=[CPU, signed_in(QUEUE, LOGIN)], maxReplicaCount=64)
    base = [LOGIN, changed("keda.sh", triggers=triggers, **formula())]
    project.write({"patches": [{"path": "p.yaml"}]}, {"p.yaml": patch}, base)
    before = project.build()
    assert project.migrate("base").exit_code == 0
    version = {"apiVersion": "jobtide.sh/v1alpha1"}
    assert project.build() == {kind: each | version for kind, each in before.items()}
    assert before["ScaledObject"]["spec"]["maxReplicaCount"] == 64


FLUX = {
    "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
    "kind": "Kustomization",
    "metadata": {"name": "prod"},
    "spec": {"path": "./overlays/prod", "patches": [{"target": TARGET, "patch": block(RAISE)}]},
}


@pytest.mark.parametrize(
    ("overlay", "files", "words"),
    [
        ({}, {"../../clusters/flux.yaml": FLUX}, "warning: Kustomization prod: is left as it is"),
        ({"patches": [{"path": "made-by-ci.yaml"}]}, {}, "warning: cannot be read"),
        ("patches: {{ keda }}", {}, "warning: cannot be read"),
        (merging(rollout={"propagationPolicy": "foreground"}), {}, "add strategy: immediate"),
        (
            {"patches": [{"patch": block(LOGIN | {"spec": {"podIdentity": {"provider": "aws"}}})}]},
            {},
            "identities: [aws]",
        ),
    ],
)
def test_what_it_cannot_reach_gets_a_warning(project, overlay, files, words):
    project.write(overlay, files)
    assert words in project.migrate("base").stderr


def test_a_patch_for_a_remote_base_is_left_and_one_for_all_objects_selects_both(project):
    patches = [
        {"target": TARGET | {"name": "theirs"}, "patch": block(RAISE)},
        {"target": {"group": "keda.sh", "kind": "ScaledJob"}, "patch": block(RAISE)},
    ]
    project.write({"resources": ["https://example.com/base"], "patches": patches})
    assert project.migrate().exit_code == 0
    written = yaml.safe_load((project.root / "overlays/prod/kustomization.yaml").read_text())
    assert [patch["target"]["group"] for patch in written["patches"]] == [
        "keda.sh",
        "(keda|jobtide).sh",
    ]


EVERYTHING = {
    "resources": ["../../base"],
    "patches": [{"target": TARGET, "path": "p.yaml"}, {"patch": block(MERGE)}],
    "replacements": [REPLACEMENT],
    "transformers": ["p.yaml"],
    "configurations": ["p.yaml"],
}


@settings(max_examples=200, deadline=None)
@given(damaged([EVERYTHING, merge(triggers=[redis_trigger()]), {"steps": RAISE}]))
def test_any_values_in_a_kustomization_give_a_result_or_an_error(values):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        (project.root / ".git").mkdir()
        patches = [each.get("steps", each) if isinstance(each, dict) else each for each in values]
        project.write(block(values[0]), {"p.yaml": yaml.safe_dump_all(patches[1:])})
        texts = project.texts()
        result = project.migrate("base")
        assert (project.texts() == texts) == (result.exit_code == 1)
