"""How a long job says how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

# Called with the fraction done. An exception raised in it cancels the job.
Progress: TypeAlias = Callable[[float], None]
