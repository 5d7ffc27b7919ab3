"""Time the lessons, and check their claims under other seeds: `python benchmarks/lessons.py SEED [01 02 ...]`.

Seed 0 is the lessons as they are. Any other changes every stream of random numbers in xilkit: data, weights and
batches. The bundled fooled models and stored results stay the same.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

RESEED = "import xilkit._util.randomness as r\nr.derive_seed = lambda *parts, old=r.derive_seed: old({}, *parts)"
seed, chosen = int(sys.argv[1]), tuple(sys.argv[2:]) or ""
for path in sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb")):
    if path.name.startswith(chosen):
        notebook = nbformat.read(path, 4)
        if seed:
            notebook.cells.insert(0, nbformat.v4.new_code_cell(RESEED.format(seed)))
        with tempfile.TemporaryDirectory() as folder:
            started, quiet = time.perf_counter(), {"stderr": os.open(os.devnull, os.O_WRONLY)}
            NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": folder}}).execute(**quiet)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        failed = any(output.output_type == "error" for output in outputs)
        memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        verdict = "FAILED" if failed else "claims hold"
        print(
            f"{path.stem}, seed {seed}: {verdict}, {time.perf_counter() - started:.0f} s, peak so far {memory:.1f} GB",
            flush=True,
        )
        for output in outputs if failed else ():
            print(
                "   ",
                output.get("text") or output.get("data", {}).get("text/plain") or output.get("traceback", [""])[-2:],
            )
