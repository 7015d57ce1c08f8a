import pytest


@pytest.fixture
def tree(tmp_path):
    """Make empty files, which is all that listing needs, and give their folder."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return str(tmp_path)

    return make
