import pytest

from rlrun.config.compose import compose
from rlrun.errors import UsageError


def test_a_third_dot_is_not_taken_for_a_decimal_point():
    assert compose(["latency.obs.lag=0..60ms"]).latency.obs.lag == "0..60ms"
    with pytest.raises(UsageError, match=r"such as 2, 1\.\.4"):
        compose(["latency.obs.lag=0...60ms"])
