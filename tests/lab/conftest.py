from dataclasses import replace

import pytest


@pytest.fixture
def task(small):
    return replace(small, test=small.test[:2])
