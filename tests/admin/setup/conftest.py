import pytest

from experiments.services.roles import ADMINISTRATOR, PRODUCT_MANAGER, VIEWER
from tests.admin.setup.filling import signed_in


@pytest.fixture
def viewer(db):
    return signed_in("vera", VIEWER)


@pytest.fixture
def manager(db):
    return signed_in("pam", PRODUCT_MANAGER)


@pytest.fixture
def administrator(db):
    return signed_in("ada", ADMINISTRATOR)
