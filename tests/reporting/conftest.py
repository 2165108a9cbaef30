import fits
import pytest


@pytest.fixture(scope="session")
def fitted():
    return fits.fitted


@pytest.fixture(params=fits.KINDS)
def kind(request):
    return request.param
