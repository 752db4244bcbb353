"""Timings beside the R peers. `make bench` runs every module in `jobs`; `make bench JOBS=counts` runs one."""
