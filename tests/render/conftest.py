import pytest

import covstudy


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"), subjects=24)
