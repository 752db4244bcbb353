import os
import pkgutil
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from bench import jobs
from bench.timing import RSCRIPT

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
if RSCRIPT is None:
    print("Rscript was not found, so the peers are left out; docs/performance.md says how to install them.")
print("\n| Job | casesplit | Peer | Its time | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(jobs.__path__)]:
    with tempfile.TemporaryDirectory() as folder:
        for measurement in import_module(f"bench.jobs.{name}").measurements(Path(folder)):
            print(measurement.row(), flush=True)
