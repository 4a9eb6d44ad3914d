"""How replicas share the APIService's `caBundle`."""

from datetime import UTC, datetime, timedelta

import pytest

from jobtide.operator.certificate import self_signed
from jobtide.operator.external_metrics.own_certificate import amended

NOW = datetime.now(UTC)


def certificate(days=14):
    return self_signed("jobtide.svc", timedelta(days=days)).cert


def bundle(*certificates):
    return "".join(certificates).encode()


def test_a_replica_adds_its_own_once_and_drops_only_what_has_expired():
    expiring, theirs, own = certificate(days=1), certificate(), certificate()
    later = NOW + timedelta(days=2)
    assert amended(bundle(expiring, theirs), [own], later) == bundle(theirs, own)
    assert amended(bundle(own, theirs), [own], later) is None


@pytest.mark.parametrize("before", [b"", b"\n", b"-----BEGIN CERTIFICATE-----\nnot one"])
def test_a_bundle_with_no_certificate_is_replaced(before):
    assert amended(before, [own := certificate()], NOW) == bundle(own)


def test_a_crash_loop_neither_grows_the_bundle_nor_pushes_out_a_live_replica():
    live, stored = certificate(), b""
    for _ in range(150):
        stored = amended(stored, [live], NOW) or stored
        stored = amended(stored, [certificate()], NOW)
        assert live.encode() in stored
    assert stored.count(b"BEGIN") == 64
