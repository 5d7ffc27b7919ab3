"""From an experiment's name to its outcome: plan the runs, make those that are missing, and gather them."""

import copy
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from xilkit._util.checks import one_of, whole_number
from xilkit._util.files import PathLike, bundled
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.plans import EXPERIMENTS, METHODS, QUALITIES, SEEDS, SIGMOID, base
from xilkit.experiments.settings import ISIC, Settings, lesions
from xilkit.experiments.store import Result, Store
from xilkit.experiments.sweep import sweep
from xilkit.revise import Strategy

BUNDLED = bundled("data") / "results.jsonl"


class Entry(NamedTuple):
    method: str
    value: Any
    settings: Settings


def bench(
    name: str,
    *,
    preset: str = "lesson",
    datasets: Iterable[str] | None = None,
    methods: Iterable[str | Strategy] | None = None,
    seeds: int | Iterable[int] | None = None,
    length: int | None = None,
    results: PathLike = "xilkit-results",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    progress: bool = True,
    folder: PathLike | None = None,
    qualities: Iterable[str] | None = None,
) -> Outcome:
    """Run "main", "robustness", "efficiency", "switch", "strength" or "isic". Stored runs are not repeated.

    preset:    "lesson", which a laptop finishes, or "paper", the published protocol on the full data
    methods:   by name, or strategies of your own, such as `["RRR", RRR() + CE()]`
    seeds:     how many of the preset's seeds, or a list of your own
    length:    epochs with "paper", steps with "lesson", in place of 50 epochs or 250 steps ("main": 500, "isic": 100)
    results:   a folder; or `xk.experiments.BUNDLED`, the stored runs behind docs/benchmarks.md
    workers:   local processes of one thread each; by default one for each core, up to 8
    scheduler: the address of a Dask scheduler, to use in their place
    folder:    for "isic", as in `xk.datasets.isic`
    qualities: for "robustness", only these of "correct", "incomplete", "arbitrary" and "empty"
    """
    experiment = EXPERIMENTS[one_of("experiment", name, EXPERIMENTS)]
    own_seeds = SEEDS[one_of("preset", preset, SEEDS)]
    if seeds is None or isinstance(seeds, int):
        default = experiment.seeds if preset == "lesson" else len(own_seeds)
        seeds = own_seeds[: whole_number("The number of seeds", default if seeds is None else seeds, 1, len(own_seeds))]
    if length is None and preset == "lesson":
        length = experiment.steps
    plan = _plan(
        name,
        preset,
        _chosen("data set", datasets, experiment.datasets),
        _methods(methods, experiment.methods),
        [whole_number("A seed", seed) for seed in dict.fromkeys(seeds)],
        [None if length is None else whole_number("length", length, 1)],
    )
    if name == ISIC:
        task = lesions(None if folder is None else str(folder), preset == "paper")
        plan = _about(plan, task.fingerprint, None if folder is None else str(task.folder))
    elif folder is not None:
        raise ValueError('A folder of images goes with the experiment "isic" only.')
    if qualities is not None:
        if name != "robustness":
            raise ValueError('Qualities of masks go with the experiment "robustness" only.')
        wanted = _chosen("quality", qualities, QUALITIES)
        plan = [entry for entry in plan if entry.value in wanted]
    if not plan:
        raise ValueError("There is nothing to run: give at least one data set, method and seed.")
    if workers is not None:
        workers = whole_number("workers", workers, 1)
    runs = [entry.settings for entry in plan]
    made = sweep(runs, Store(results), experiment.explained, workers, scheduler, device, progress)
    return _gather(name, preset, plan, made)


def stored(results: PathLike = "xilkit-results") -> list[Outcome]:
    """Each experiment that a results folder has runs of its own for, as far as they go. It trains nothing."""
    store, outcomes = Store(results), []
    for (preset, _), plans in _plans_like(store).items():
        read = {entry.settings: store.read(entry.settings) for plan in plans.values() for entry in plan}
        made = {settings: result for settings, result in read.items() if result}
        for name, plan in _as_far_as_made(plans, made).items():
            if plan:
                outcomes.append(_gather(name, preset, plan, made))
    return outcomes


def others(results: PathLike = "xilkit-results") -> pd.DataFrame:
    """The stored runs that no experiment would make today: those of earlier settings, and of your own strategies.

    A row for each, with its settings and all of its scores. No table counts them as today's.
    """
    store, todays = Store(results), set()
    for plans in _plans_like(store).values():
        todays |= {json.dumps(entry.settings.record, sort_keys=True) for plan in plans.values() for entry in plan}
    rows = []
    for result in store:
        settings = result["settings"]
        if json.dumps(settings, sort_keys=True) not in todays:
            row = {
                key: settings.get(key) for key in ("preset", "dataset", "method", "seed", "quality", "masks", "late")
            }
            row |= {"settings": json.dumps(settings["strategy"]), "status": result["status"]}
            rows.append(row | result.get("outdated", {}) | result.get("scores", {}))
    return pd.DataFrame(rows)


def _plans_like(store: Store) -> dict[tuple[str, str], dict[str, list[Entry]]]:
    """By preset and set of images, each experiment's runs with the seeds and lengths that occur in the store."""
    found, plans = [result["settings"] for result in store], {}
    for preset, images in sorted({(each["preset"], each.get("images", "")) for each in found}):
        mine = [each for each in found if (each["preset"], each.get("images", "")) == (preset, images)]
        seeds = sorted({settings["seed"] for settings in mine})
        lengths = sorted({settings["training"]["steps"] or settings["training"]["epochs"] for settings in mine})
        plans[preset, images] = {
            name: _about(
                _plan(name, preset, list(each.datasets), list(each.methods), seeds, lengths), images or None, None
            )
            for name, each in EXPERIMENTS.items()
        }
    return plans


def _as_far_as_made(plans: dict[str, list[Entry]], made: Mapping[Settings, Result]) -> dict[str, list[Entry]]:
    """The main table's runs serve the other experiments too, but alone they are no sign that one of those was run."""
    shared = {entry.settings.key for entry in plans["main"]}
    kept = {}
    for name, plan in plans.items():
        plan = [entry for entry in plan if entry.settings in made]
        own = {(entry.settings.seed, entry.settings.length) for entry in plan if entry.settings.key not in shared}
        kept[name] = [entry for entry in plan if (entry.settings.seed, entry.settings.length) in own]
    elsewhere = {entry.settings for plan in kept.values() for entry in plan}
    ours = [entry for entry in plans["main"] if entry.settings in made]
    kept["main"] = [entry for entry in ours if made[entry.settings]["explained"] or entry.settings not in elsewhere]
    return kept


def _about(plan: list[Entry], images: str | None, folder: str | None) -> list[Entry]:
    return [entry._replace(settings=replace(entry.settings, images=images, folder=folder)) for entry in plan]


def _methods(given: Iterable[str | Strategy] | None, valid: Iterable[str]) -> list[str | Strategy]:
    if given is None or isinstance(given, str):
        return list(_chosen("method", given, valid))
    methods: list[str | Strategy] = []
    for method in [given] if isinstance(given, Strategy) else given:
        if isinstance(method, Strategy):
            method = copy.copy(method)
            while method.name in (*METHODS, *(getattr(each, "name", each) for each in methods)):
                method.name += " (yours)"
        methods += [method] if isinstance(method, Strategy) else _chosen("method", method, valid)
    return list(dict.fromkeys(methods))


def _chosen(what: str, names: Iterable[str] | None, valid: Iterable[str]) -> list[str]:
    """In any letter case, and with or without hyphens and the like."""

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    spelled = {plain(name): name for name in valid}
    if names is None:
        return list(spelled.values())
    if isinstance(names, str):
        names = [names]
    return list(dict.fromkeys(one_of(what, spelled.get(plain(name), name), spelled.values()) for name in names))


def _plan(
    name: str, preset: str, datasets: list[str], methods: list[Any], seeds: list[int], lengths: list[Any]
) -> list[Entry]:
    if name == "robustness" and methods:  # gains are measured against Vanilla
        methods = list(dict.fromkeys(["Vanilla", *methods]))
    if preset == "paper" and "CDEP" in methods:  # there, CDEP already has the sigmoid
        methods = [method for method in methods if method != SIGMOID]
    return [
        Entry(getattr(method, "name", method), value, settings)
        for dataset, seed, method, length in product(datasets, seeds, methods, lengths)
        for value, settings in EXPERIMENTS[name].runs(base(preset, dataset, method, seed, length))
    ]


def _gather(name: str, preset: str, plan: list[Entry], results: Mapping[Settings, Result]) -> Outcome:
    rows, variable = [], EXPERIMENTS[name].variable
    for method, value, settings in plan:
        result, training = results[settings], settings.training
        length = f"{training.steps} steps" if training.steps else f"{training.epochs} epochs"
        row = {"dataset": settings.dataset, "method": method, "length": length, "seed": settings.seed}
        if variable:
            row[variable] = value
        row |= {key: result.get(key) for key in ("status", "message", "curve")}
        row["test_accuracy"] = float("nan")
        if result["status"] == "finished":
            row |= {"seconds": result["seconds"], **result["scores"]}
        rows.append(row)
    runs = pd.DataFrame(rows)
    if name == "robustness":
        vanilla = runs["test_accuracy"].where(runs["method"] == "Vanilla")
        alike = [runs[key] for key in ("dataset", "length", "seed")]
        runs["gain"] = runs["test_accuracy"] - vanilla.groupby(alike).transform("first")
    return Outcome(name, preset, runs)
