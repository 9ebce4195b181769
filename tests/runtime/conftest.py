import os
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def torch_installed():
    """PyTorch itself is imported only by the ranks."""
    if not find_spec("torch"):
        give_up = pytest.fail if os.environ.get("LIGHTLOOM_REQUIRE_TORCH") else pytest.skip
        give_up("needs PyTorch")
