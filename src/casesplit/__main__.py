"""The process's entry point. Start-up is most of a small job, so it is trimmed here and never in the library."""

import atexit
import gc
import os


def main() -> None:
    # Set before numpy loads: starting a thread for each core costs more than it saves on matrices of this size.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Collecting among them, then and at exit, is a fifth of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from casesplit.cli import app

    app.main()


if __name__ == "__main__":
    main()
