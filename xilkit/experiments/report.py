"""All that a results folder holds, as Outcomes or as one HTML page. Nothing is trained here."""

import json
from collections.abc import Iterator
from html import escape
from pathlib import Path

import pandas as pd

from xilkit._util.files import PathLike, replacing
from xilkit._util.pages import page
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.plans import EXPERIMENTS, Entry, plan
from xilkit.experiments.settings import NAMED
from xilkit.experiments.store import Results, Store


def stored(results: PathLike = "xilkit-results") -> list[Outcome]:
    """Each experiment that a results folder has runs of its own for, as far as they go."""
    made, outcomes = Store(results).read(), []
    for plans in _stored_plans(made):
        # The main table's runs serve the other experiments too, but alone they are no sign that one of those was run.
        main = plans.pop("main")
        shared = {entry.settings.key for entry in main}
        for name, entries in plans.items():
            begun = {(run.seed, run.length) for _, _, run in entries if run.key not in shared}
            plans[name] = [entry for entry in entries if (entry.settings.seed, entry.settings.length) in begun]
        shown = {entry.settings.key for entries in plans.values() for entry in entries}
        main = [entry for entry in main if made[entry.settings.key]["explained"] or entry.settings.key not in shown]
        outcomes += [Outcome.of(name, entries, made) for name, entries in ({"main": main} | plans).items() if entries]
    return outcomes


def others(results: PathLike = "xilkit-results") -> pd.DataFrame:
    """The stored runs that no experiment would make today: those of earlier settings, and of your own strategies.

    A row for each, with its settings and all of its scores. No table counts them as today's.
    """
    made, rows = Store(results).read(), []
    todays = {entry.settings.key for plans in _stored_plans(made) for entries in plans.values() for entry in entries}
    for result in (result for key, result in made.items() if key not in todays):
        settings = result["settings"]
        row = {name: settings.get(name) for name in NAMED}
        row |= {"settings": json.dumps(settings["strategy"]), "status": result["status"]}
        rows.append(row | result["outdated"] | result["scores"])
    return pd.DataFrame(rows)


def _stored_plans(made: Results) -> Iterator[dict[str, list[Entry]]]:
    """For each preset and set of images: the runs of each experiment that have been made."""
    records = [result["settings"] for result in made.values()]
    for preset, images in sorted({(record["preset"], record.get("images", "")) for record in records}):
        alike = [record for record in records if (record["preset"], record.get("images", "")) == (preset, images)]
        seeds = sorted({record["seed"] for record in alike})
        lengths = sorted({record["training"]["steps"] or record["training"]["epochs"] for record in alike})
        plans = {
            name: plan(name, preset, each.datasets, each.methods, seeds, lengths, images=images)
            for name, each in EXPERIMENTS.items()
        }
        yield {name: [entry for entry in entries if entry.settings.key in made] for name, entries in plans.items()}


def report(results: PathLike = "xilkit-results", output: PathLike = "report.html") -> Path:
    """Write one HTML page with the table and figure of each experiment in `results`."""
    made, rest = Store(results).read(), others(results)
    if not made:
        raise ValueError(f"There are no results in {results}. Make some with `xilkit bench main`.")
    made_with = {f"{each['device']}, torch {each['versions']['torch']}" for each in made.values() if "device" in each}
    parts = [f"<p>Made on: {escape('; '.join(sorted(made_with)))}.</p>"]
    parts += [f"<h2>{escape(outcome.title)}</h2>{outcome._repr_html_()}" for outcome in stored(results)]
    if not rest.empty:
        parts.append("<h2>Runs with other settings</h2>")
        parts.append("<p>They come from an earlier xilkit, or from your own strategy.</p>")
        parts.append(rest.dropna(axis=1, how="all").to_html(index=False, border=0, na_rep="–"))
    with replacing(output) as file:
        file.write(page("xilkit benchmarks", parts).encode())
    return Path(output)
