"""One self-contained HTML page of all that a results folder holds."""

from html import escape
from pathlib import Path

from xilkit._util.files import PathLike, replacing
from xilkit._util.pages import page
from xilkit.experiments.bench import others, stored
from xilkit.experiments.store import Store


def report(results: PathLike = "xilkit-results", output: PathLike = "report.html") -> Path:
    """Write one HTML page with the table and figure of each experiment in `results`."""
    store = Store(results)
    outcomes, rest = stored(results), others(results)
    if not outcomes and rest.empty:
        raise ValueError(f"There are no results in {store.folder}. Make some with `xilkit bench main`.")
    made_with = {f"{r['device']}, torch {r['versions']['torch']}" for r in store if "device" in r}
    parts = [
        f"<p>Made on: {escape('; '.join(sorted(made_with)))}.</p>",
        *(f"<h2>{escape(outcome.title)}</h2>{outcome._repr_html_()}" for outcome in outcomes),
    ]
    if not rest.empty:
        parts += [
            "<h2>Runs with other settings</h2>",
            "<p>They come from an earlier xilkit, or from your own strategy.</p>",
        ]
        parts.append(rest.dropna(axis=1, how="all").to_html(index=False, border=0, na_rep="–"))
    with replacing(output) as file:
        file.write(page("xilkit benchmarks", parts).encode())
    return Path(output)
