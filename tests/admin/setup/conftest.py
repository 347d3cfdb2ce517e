import pytest

from experiments.services.roles import ADMINISTRATOR, PRODUCT_MANAGER, VIEWER
from tests.admin.people import signed_in


@pytest.fixture
def viewer(db):
    return signed_in(VIEWER, "vera")


@pytest.fixture
def manager(db):
    return signed_in(PRODUCT_MANAGER, "pam")


@pytest.fixture
def administrator(db):
    return signed_in(ADMINISTRATOR, "ada")
