"""One self-contained HTML page of all that a results folder holds."""

import base64
from html import escape
from pathlib import Path

from xilkit._util.files import PathLike, replacing
from xilkit._util.pages import page
from xilkit.experiments.bench import stored
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.store import Store
from xilkit.plots.figures import png


def section(outcome: Outcome, caption: str) -> str:
    parts = [f"<p>{escape(caption)}</p>"]
    for dataset, summary in outcome.summaries().items():
        parts += [f"<h4>{escape(dataset)}</h4>", summary.to_html(index=False, border=0, justify="left")]
    parts += [f"<p>Failed: {escape(failure)}</p>" for failure in outcome.failures()]
    picture = base64.b64encode(png(outcome.figure)).decode()
    parts.append(f'<p><img style="max-width:100%" alt="{escape(outcome.title)}" src="data:image/png;base64,{picture}">')
    return "\n".join(parts)


def report(results: PathLike = "xilkit-results", output: PathLike = "report.html") -> Path:
    """Write one HTML page with the table and figure of each experiment in `results`."""
    store = Store(results)
    outcomes = stored(results)
    if not outcomes:
        raise ValueError(f"There are no results in {store.folder}. Make some with `xilkit bench main`.")
    made_with = {f"{r['device']}, torch {r['versions']['torch']}" for r in store if "device" in r}
    parts = [
        f"<p>Made on: {escape('; '.join(sorted(made_with)))}.</p>",
        *(f"<h2>{escape(outcome.title)}</h2>{outcome._repr_html_()}" for outcome in outcomes),
    ]
    with replacing(output) as file:
        file.write(page("xilkit benchmarks", parts).encode())
    return Path(output)
