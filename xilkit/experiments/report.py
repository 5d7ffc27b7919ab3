"""One self-contained HTML page of all that a results folder holds."""

import base64
from html import escape
from pathlib import Path

from xilkit.experiments.bench import stored
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.store import Store
from xilkit.files import PathLike, replacing
from xilkit.plots import png

STYLE = """
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.45 system-ui, sans-serif; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 9px; border-bottom: 1px solid #ddd; text-align: left; }
h2 { margin-top: 2.5rem; }
"""


def section(outcome: Outcome, caption: str) -> str:
    parts = [f"<p>{escape(caption)}</p>"]
    for dataset, summary in outcome.summaries().items():
        parts += [f"<h4>{escape(dataset)}</h4>", summary.to_html(index=False, border=0, justify="left")]
    parts += [f"<p>Failed: {escape(failure)}</p>" for failure in outcome.failures()]
    picture = base64.b64encode(png(outcome.figure)).decode()
    parts.append(f'<p><img style="max-width:100%" alt="{escape(outcome.title)}" src="data:image/png;base64,{picture}">')
    return "\n".join(parts)


def report(results: PathLike = "xilkit-results", output: PathLike = "report.html") -> Path:
    store = Store(results)
    outcomes = stored(results)
    if not outcomes:
        raise ValueError(f"There are no results in {store.folder}. Make some with `xilkit bench main`.")
    made_with = {f"{r['device']}, torch {r['versions']['torch']}" for r in store if "device" in r}
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>xilkit benchmarks</title><style>{STYLE}</style>',
        f"<h1>xilkit benchmarks</h1><p>Made on: {escape('; '.join(sorted(made_with)))}.</p>",
        *(f"<h2>{escape(outcome.title)}</h2>{outcome._repr_html_()}" for outcome in outcomes),
    ]
    with replacing(output) as file:
        file.write("\n".join(parts).encode())
    return Path(output)
