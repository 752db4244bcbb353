"""Design, monitor, analyse and report event-driven vaccine trials, exactly."""

import lazy_loader

__version__ = "0.3.0"

# The names are in __init__.pyi. Each loads on first use, so that a command imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
