"""Rare events, comparisons of adverse events, harm boundaries, and surveillance after licensure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
