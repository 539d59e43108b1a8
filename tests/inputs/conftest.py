import pytest


@pytest.fixture
def write(tmp_path):
    """Save text, as UTF-8 and with its line ends untouched, or bytes."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
