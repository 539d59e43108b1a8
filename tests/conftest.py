import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real face sets and other tools' outputs, which we may not distribute."""
    folder = Path(os.environ.get("COVSTUDY_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference data: set COVSTUDY_SHARED to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVSTUDY_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
