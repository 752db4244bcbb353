"""The example files that ship with the package."""

from pathlib import Path

from casesplit.core.errors import choice
from casesplit.core.options import public

_FOLDER = Path(__file__).parent.parent / "examples"


@public()
def example(name: str) -> Path:
    """Find a file that ships with the package.

    Args:
        name: Such as `pfizer-subgroups.csv` or `pfizer.toml`. A wrong name is answered with the right ones.

    Returns:
        Its path.

    Examples:
        >>> example("pfizer.toml").name
        'pfizer.toml'
    """
    return _FOLDER / choice("example", name, sorted(path.name for path in _FOLDER.iterdir()))
