from .charts.export import plot as plot
from .core.errors import InputError as InputError
from .core.examples import example as example
from .data.source import Source as Source
from .inference.analysis import analyze as analyze
from .inference.table import analyze_table as analyze_table

__version__: str
