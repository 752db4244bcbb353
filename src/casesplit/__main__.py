"""The process's entry point."""

import os


def main() -> None:
    # Set before numpy loads: starting a thread for each core costs more than it saves on matrices of this size.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from casesplit.cli import app

    app.main()


if __name__ == "__main__":
    main()
