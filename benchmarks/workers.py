"""One worker, two local ones and two of Dask's, on the same 8 runs: `python benchmarks/workers.py`."""

import tempfile
import time

from distributed import LocalCluster

import xilkit as xk


def timed(**where):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        outcome = xk.experiments.bench(
            "main", methods=["CDEP", "CE"], seeds=2, results=folder, device="cpu", progress=False, **where
        )
        return time.perf_counter() - started, outcome.runs.drop(columns="seconds")


if __name__ == "__main__":
    one, expected = timed(workers=1)
    print(f"one worker: {one:.0f} s")
    results = {"two local workers": timed(workers=2)}
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        results["two Dask workers"] = timed(scheduler=cluster.scheduler_address)
    for name, (seconds, runs) in results.items():
        print(f"{name}: {seconds:.0f} s, {one / seconds:.2f}× as fast; the same numbers: {runs.equals(expected)}")
