import pytest

from benchmarks.fabrics import CHECKS, measured


@pytest.mark.parametrize(
    "check", [check for check in CHECKS if check.quick], ids=lambda check: str(check.number)
)
def test_a_published_figure_is_reproduced(check):
    ours, met = measured(check)
    assert met, ours
