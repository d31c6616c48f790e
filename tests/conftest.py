import pytest

pytest.register_assert_rewrite("oracle")

from cases import CASES  # noqa: E402


@pytest.fixture(params=CASES)
def case(request):
    """Each estimator of `hmm`, with each covariance type."""
    return CASES[request.param]


@pytest.fixture(params=[name for name in CASES if "covars" in CASES[name].truth])
def normal_case(request):
    return CASES[request.param]
