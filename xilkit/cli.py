"""The `xilkit` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import TypeAlias

import xilkit

# Spelled out, so that --help is instant.
EXPERIMENTS = ("main", "robustness", "efficiency", "switch", "strength", "isic")
Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parser() -> argparse.ArgumentParser:
    """Each command names its function as `run`, and that function imports what it needs."""
    parser = argparse.ArgumentParser(prog="xilkit", description="Explanatory interactive learning.")
    parser.add_argument("--version", action="version", version=xilkit.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    _add_experiments(commands)
    _add_study(commands)
    return parser


def _add_experiments(commands: Commands) -> None:
    bench = commands.add_parser("bench", help="run one of the paper's experiments, or go on with it")
    report = commands.add_parser("report", help="make one HTML page of all stored results")
    bench.set_defaults(run=_bench)
    report.set_defaults(run=_report)
    for command in (bench, report):
        command.add_argument("--results", default="xilkit-results", metavar="FOLDER", help="default: %(default)s")
    bench.add_argument("name", choices=EXPERIMENTS, nargs="?", default="main")
    bench.add_argument("--preset", choices=["lesson", "paper"], default="lesson")
    bench.add_argument("--datasets", type=_names, metavar="A,B", help="mnist, fashion_mnist; default: both")
    bench.add_argument("--methods", type=_names, metavar="A,B", help="such as Vanilla,RRR,CE; default: all")
    bench.add_argument("--seeds", type=int, metavar="N", help="how many of the preset's five seeds")
    bench.add_argument("--length", type=int, metavar="N", help="epochs (paper) or steps (lesson)")
    bench.add_argument("--folder", help="for isic: the images; default: as xk.datasets.isic()")
    where = bench.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="local processes; default: one for each core")
    where.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run on")
    bench.add_argument("--device", help="cpu, cuda or mps; default: the best there is")
    bench.add_argument("--csv", metavar="FILE", help="also write the tidy table")
    report.add_argument("--output", default="report.html", metavar="FILE", help="default: %(default)s")


def _add_study(commands: Commands) -> None:
    study = commands.add_parser("study", help="count the votes of a pairwise study, or export it for a crowd")
    actions = study.add_subparsers(metavar="{tally,export}", required=True)
    tally = actions.add_parser("tally", help="count the votes")
    tally.set_defaults(run=_tally)
    tally.add_argument("folder", metavar="FOLDER", help="the study's folder, or its key.json")
    tally.add_argument("votes", nargs="*", metavar="VOTES", help="vote files, CSV, folders or zips; default: FOLDER")
    tally.add_argument("--csv", metavar="FILE", help="also write a row for each judge")
    export = actions.add_parser("export", help="write the items for a crowd platform")
    export.set_defaults(run=_export)
    export.add_argument("folder", metavar="FOLDER", help="the study's folder, or its study.json")
    export.add_argument("file", metavar="FILE.csv")


def _bench(name: str, csv: str | None, **options: object) -> int:
    from xilkit.files import replacing

    outcome = xilkit.experiments.bench(name, **options)  # type: ignore[arg-type]
    print(f"\n{outcome}")
    if csv:
        with replacing(csv) as file:
            file.write(outcome.table.to_csv(index=False).encode())
    return int((outcome.runs["status"] == "raised").any())  # a run that diverges is a finding, not a fault


def _report(results: str, output: str) -> int:
    print(f"Wrote {xilkit.experiments.report(results=results, output=output)}")
    return 0


def _tally(folder: str, votes: list[str], csv: str | None) -> int:
    from xilkit.study import tally

    result = tally(folder, votes or None)
    print(result)
    if csv:
        result.to_csv(csv)
    return 0 if result.judges else 1


def _export(folder: str, file: str) -> int:
    from xilkit.study import export

    print(f"Wrote {export(folder, file)}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # Windows' code pages lack λ
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            return options.pop("run")(**options)
    except (ValueError, OSError) as error:
        print(f"xilkit: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130
