"""The process's entry point. Start-up is most of a small job, so it is trimmed here and never in the library."""

import atexit
import gc
import importlib.util
import os
import sys


def _defer_unused_numpy() -> None:
    """scipy imports every part of numpy. These two, which nothing here uses, take 40 ms; load them lazily."""
    import numpy

    for name in ("f2py", "testing"):
        spec = None if f"numpy.{name}" in sys.modules else importlib.util.find_spec(f"numpy.{name}")
        if spec and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            setattr(numpy, name, module)
            spec.loader.exec_module(module)


def main() -> None:
    # Set before numpy loads: starting a thread for each core costs more than it saves on matrices of this size.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Collecting among them, then and at exit, is a fifth of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _defer_unused_numpy()
    from casesplit.cli import app

    app.main()


if __name__ == "__main__":
    main()
