import mxbridge as mx
import pytest
from ops.numpy_checks import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_on_the_host(check):
    check(mx.cpu())
