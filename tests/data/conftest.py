import pytest


@pytest.fixture
def saved(tmp_path):
    def save(text):
        """Rows are parted by bars."""
        path = tmp_path / "t.csv"
        path.write_text(text.replace("|", "\n") + "\n", "utf-8")
        return path

    return save
