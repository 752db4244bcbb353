"""The example files that ship with the package."""

from pathlib import Path

from casesplit.core.errors import choice

_FOLDER = Path(__file__).parent.parent / "examples"


def example(name: str) -> Path:
    """The path of a shipped example, such as `pfizer-subgroups.csv` or `pfizer.toml`."""
    return _FOLDER / choice("example", name, sorted(path.name for path in _FOLDER.iterdir()))
