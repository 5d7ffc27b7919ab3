"""The `xilkit` command."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import xilkit
from xilkit._util.files import replacing

# Spelled out, so that --help is instant.
EXPERIMENTS = ("main", "robustness", "efficiency", "switch", "strength", "isic")
# JupyterLab's options that are followed by a value. So is each with a dot, such as --ServerApp.token; no other is.
JUPYTER_VALUES = (
    *("app-dir", "browser", "certfile", "client-ca", "config", "gateway-url", "ip", "keyfile", "log-level"),
    *("notebook-dir", "port", "port-retries", "preferred-dir", "pylab", "sock", "sock-mode", "transport"),
)
Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _command(commands: Commands, name: str, run: Callable[..., int | None], help: str) -> argparse.ArgumentParser:
    """`run` gets the command's arguments by name, and imports what it needs."""
    parser = commands.add_parser(name, help=help)
    parser.set_defaults(run=run)
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="xilkit", description="Explanatory interactive learning.")
    parser.add_argument("--version", action="version", version=xilkit.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    audit = _command(commands, "audit", _audit, "find what a model relies on, in a folder of pictures")
    audit.add_argument("folder", metavar="FOLDER", help="with a folder for each class, or a table of labels")
    audit.add_argument("--model", metavar="NAME", help="a network on the Hugging Face hub; default: the Lab's")
    audit.add_argument("--output", default="audit.html", metavar="FILE", help="default: %(default)s")
    _add_course(commands)
    _add_experiments(commands)
    _add_study(commands)
    return parser


def _add_course(commands: Commands) -> None:
    lab = _command(commands, "lab", _lab, "copy the lessons to a folder, and open them")
    lab.epilog = "Other options go to JupyterLab."
    lab.add_argument("folder", nargs="?", default="xilkit-lessons", metavar="FOLDER", help="default: %(default)s")
    lab.add_argument("--no-open", action="store_true", help="only copy")
    course = commands.add_parser("course", help="make the folder for students, or try an assignment")
    actions = course.add_subparsers(metavar="{export,try}", required=True)
    rehearse = _command(actions, "try", _rehearse, "solve an assignment as a simulated student, once for each kind")
    rehearse.add_argument("assignment", metavar="FILE.toml")
    export = _command(actions, "export", _handout, "write the folder for students")
    export.add_argument("folder", nargs="?", default="xilkit-course", metavar="FOLDER", help="default: %(default)s")
    export.add_argument("--repo", metavar="URL", help="a git repository to install from; default: a copied wheel")
    export.add_argument("--ref", help="its branch, tag or commit; default: the default branch")
    export.add_argument("--wheel", metavar="FILE", help="xilkit's wheel, to copy into the folder")
    grade = _command(commands, "grade", _grade, "grade a folder of hand-ins")
    grade.add_argument("folder", metavar="FOLDER", help="the hand-ins, as a folder or a zip")
    grade.add_argument("--course", default="", metavar="NAME", help="the course's name, as the students gave it")
    grade.add_argument("--output", metavar="FOLDER", help="default: grades, inside FOLDER or beside the zip")
    grade.add_argument("--workers", type=int, metavar="N", help="local processes; default: one a core, up to 8")
    grade.add_argument("--assignment", metavar="FILE.toml", help="your own; default: lesson 10's")
    grade.add_argument("--sheet", metavar="FILE.csv", help="a gradebook from Canvas or Moodle, to fill in a copy of")
    grade.add_argument("--column", metavar="NAME", help="the sheet's column for the points; a part of its name will do")
    grade.add_argument("--out-of", type=float, metavar="N", help="that column's maximum, if the sheet does not say")


def _add_experiments(commands: Commands) -> None:
    bench = _command(commands, "bench", _bench, "run one of the paper's experiments, or go on with it")
    report = _command(commands, "report", _report, "make one HTML page of all stored results")
    for command in (bench, report):
        command.add_argument("--results", default="xilkit-results", metavar="FOLDER", help="default: %(default)s")
    bench.add_argument("name", choices=EXPERIMENTS, nargs="?", default="main")
    bench.add_argument("--preset", choices=["lesson", "paper"], default="lesson")
    bench.add_argument("--datasets", type=_names, metavar="A,B", help="mnist, fashion_mnist; default: both")
    bench.add_argument("--methods", type=_names, metavar="A,B", help="such as Vanilla,RRR,CE; default: all")
    bench.add_argument("--seeds", type=int, metavar="N", help="how many of the preset's five seeds")
    bench.add_argument("--length", type=int, metavar="N", help="epochs (paper) or steps (lesson)")
    bench.add_argument("--qualities", type=_names, metavar="A,B", help="for robustness, such as empty; default: all")
    bench.add_argument("--folder", help="for isic: the images; default: as xk.datasets.isic()")
    where = bench.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="local processes; default: one a core, up to 8")
    where.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run on")
    bench.add_argument("--device", help="cpu, cuda or mps; default: cuda if there is one that works")
    bench.add_argument("--csv", metavar="FILE", help="also write the tidy table")
    report.add_argument("--output", default="report.html", metavar="FILE", help="default: %(default)s")


def _add_study(commands: Commands) -> None:
    study = commands.add_parser("study", help="count the votes of a pairwise study, or export it for a crowd")
    actions = study.add_subparsers(metavar="{tally,export}", required=True)
    tally = _command(actions, "tally", _tally, "count the votes")
    tally.add_argument("folder", metavar="FOLDER", help="the study's folder, or its key.json")
    tally.add_argument("votes", nargs="*", metavar="VOTES", help="vote files, CSV, folders or zips; default: FOLDER")
    tally.add_argument("--csv", metavar="FILE", help="also write a row for each judge")
    tally.add_argument("--encoding", metavar="NAME", help="of a crowd's CSV, such as cp1250; default: a guess")
    export = _command(actions, "export", _export, "write the items for a crowd platform")
    export.add_argument("folder", metavar="FOLDER", help="the study's folder, or its study.json")
    export.add_argument("file", metavar="FILE.csv")


def _parse(arguments: Sequence[str]) -> dict[str, Any]:
    """JupyterLab's options are set aside first, or argparse would take the 8889 of `--port 8889` for the folder."""
    if list(arguments[:1]) != ["lab"]:
        return vars(_parser().parse_args(arguments))
    ours: list[str] = []
    theirs: list[str] = []
    is_value = False
    for word in arguments:
        is_option = word.startswith("-")
        if word not in ("--no-open", "-h", "--help") and (is_option or is_value):
            theirs.append(word)
        else:
            ours.append(word)
        is_value = is_option and "=" not in word and ("." in word or word.lstrip("-") in JUPYTER_VALUES)
    return vars(_parser().parse_args(ours)) | {"options": theirs}


def _lab(folder: str, no_open: bool, options: list[str]) -> None:
    from xilkit.course.launch import copy_lessons, open_lessons

    print(copy_lessons(folder), flush=True)
    if not no_open:
        open_lessons(folder, options)


def _handout(folder: str, repo: str | None, ref: str | None, wheel: str | None) -> None:
    from xilkit.course.handout import export

    print(export(folder, repo=repo, ref=ref, wheel=wheel))


def _audit(folder: str, model: str | None, output: str) -> None:
    from xilkit.auditing.report import write_report

    print(f"Wrote {write_report(folder, model, output)}")


def _rehearse(assignment: str) -> None:
    from xilkit.course.rehearsal import rehearse

    print(rehearse(assignment))


def _grade(folder: str, **options: Any) -> None:
    print(xilkit.course.grade(folder, **options))


def _bench(name: str, csv: str | None, **options: Any) -> int:
    outcome = xilkit.experiments.bench(name, **options)
    print(f"\n{outcome}")
    if csv:
        with replacing(csv) as file:
            file.write(outcome.table.to_csv(index=False).encode())
    return int((outcome.runs["status"] == "raised").any())  # a run that diverges is a finding, not a fault


def _report(results: str, output: str) -> None:
    print(f"Wrote {xilkit.experiments.report(results=results, output=output)}")


def _tally(folder: str, votes: list[str], csv: str | None, encoding: str | None) -> int:
    result = xilkit.study.tally(folder, votes or None, encoding=encoding)
    print(result)
    if csv:
        result.to_csv(csv)
    return 0 if result.judges else 1


def _export(folder: str, file: str) -> None:
    print(f"Wrote {xilkit.study.export(folder, file)}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # Windows' code pages lack λ
    run = options.pop("run")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            return run(**options) or 0  # only some commands have an exit status of their own
    except (ValueError, OSError) as error:
        print(f"xilkit: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here." if run is _bench else "\nStopped.", file=sys.stderr)
        return 130
