"""Load 20,000 pictures and 100,000 rows, today and at a release: `python benchmarks/loading.py COMMIT`.

Each load has a process of its own, and the two versions take turns. A cell is the least of three tries: the
processor's seconds, and the megabytes by which the process grew at its peak.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
LOADS = {
    "20,000 pictures in class folders": "from_folder('pictures')",
    "The same, with a table": "from_folder('pictures', 'labels.csv')",
    "100,000 texts": "from_texts('texts.csv')",
}
MEASURE = """
import resource, time
from xilkit.datasets import from_folder, from_texts
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
memory, started = peak(), time.process_time()
{}
print(time.process_time() - started, peak() - memory)
"""


def write_data(folder):
    pixels, draw, labels = np.random.default_rng(0), random.Random(0), [("file", "label")]
    for number in range(20_000):
        labels.append((f"{number % 10}/{number}.jpg", number % 10))
        (path := folder / "pictures" / labels[-1][0]).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.integers(0, 255, (6, 8, 3), dtype=np.uint8)).resize((320, 240)).save(path)
    words = [f"word{number}" for number in range(5000)]
    texts = [(" ".join(" ".join(draw.choices(words, k=10)) + "." for _ in range(3)), n % 3) for n in range(100_000)]
    for name, rows in (("labels.csv", labels), ("texts.csv", [("text", "label"), *texts])):
        with open(folder / name, "w", newline="") as file:
            csv.writer(file).writerows(rows)


def measured(code, load, folder):
    environment = os.environ | {"PYTHONPATH": str(code)}
    said = subprocess.check_output([sys.executable, "-c", MEASURE.format(load)], cwd=folder, env=environment)
    return [float(number) for number in said.split()]


def main(commit):
    with tempfile.TemporaryDirectory() as release, tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "xilkit", "data"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        write_data(Path(folder))
        print("| | Seconds then | Now | Megabytes then | Now |\n" + "|---" * 5 + "|")
        for name, load in LOADS.items():
            then, now = np.min([[measured(code, load, folder) for code in (release, ROOT)] for _ in range(3)], axis=0)
            print(f"| {name} | {then[0]:.2f} | {now[0]:.2f} | {then[1]:.0f} | {now[1]:.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
