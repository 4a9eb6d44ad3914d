import pytest
import yaml

from tests.support.cli import jobtide


@pytest.mark.parametrize(
    ("arguments", "want"),
    [
        pytest.param([], {"jobtide.sh"}, id="KEDA's CRDs are left alone by default"),
        (["--groups", "keda.sh"], {"keda.sh"}),
        (["--groups", "jobtide.sh,keda.sh"], {"jobtide.sh", "keda.sh"}),
    ],
)
def test_only_the_groups_asked_for_are_printed(arguments, want):
    printed = yaml.safe_load_all(jobtide("crds", *arguments).stdout)
    assert {crd["spec"]["group"] for crd in printed} == want | {f"eventing.{g}" for g in want}
