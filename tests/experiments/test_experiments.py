import json
import math
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import xilkit as xk
from xilkit import cli
from xilkit.experiments import BUNDLED, bench, published, report, stored, worker
from xilkit.experiments.plans import EXPERIMENTS, base
from xilkit.experiments.settings import Settings
from xilkit.experiments.store import Store
from xilkit.experiments.sweep import sweep

QUICK = {"datasets": ["mnist"], "seeds": 1, "length": 5, "workers": 1, "progress": False}
VANILLA = Settings("lesson", "mnist", "Vanilla", 0, length=5)


def stamps(folder="xilkit-results"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("*.json")}


def numbers(outcome):
    return outcome.runs.drop(columns="seconds").to_json()


def test_runs_are_shared_and_never_reused_under_other_settings():
    gains = bench("robustness", methods=["CE"], **QUICK)
    made, runs = stamps(), gains.runs.set_index(["method", "quality"])
    assert len(made) == 5
    assert (
        runs.loc[("CE", "correct"), "gain"]
        == runs.loc[("CE", "correct"), "test_accuracy"] - runs["test_accuracy"].iloc[0]
    )
    assert "[+20.0]" in repr(gains)
    bench("strength", methods=["Vanilla", "CE"], **QUICK)
    assert stamps() == made
    bench("strength", methods=["CE"], **QUICK | {"length": 6})
    assert len(stamps()) == 6
    # Shared runs alone do not make it look as if the other experiments had been run. The main table shows them.
    assert [(outcome.name, len(outcome.runs)) for outcome in stored()] == [("main", 1), ("robustness", 8)]


def test_each_setting_changes_the_key():
    run = base("lesson", "mnist", "RRR", 0, None)
    changes = {"preset": "paper", "dataset": "fashion_mnist", "method": "RBR", "seed": 1, "quality": "empty"}
    changes |= {"masks": 5, "length": 7, "late": True, "options": {"strength": 1.0}}
    assert len({run.key, *(replace(run, **{name: value}).key for name, value in changes.items())}) == 10
    assert replace(run, length=500).key == run.key


@pytest.fixture(scope="module")
def vanilla(tmp_path_factory):
    """A folder with one stored run, and that run's numbers."""
    folder = tmp_path_factory.mktemp("results")
    return folder, numbers(bench("strength", methods=["Vanilla"], results=folder, device="cpu", **QUICK))


@pytest.mark.parametrize(
    "spoil", [lambda text: text[:100], lambda text: "[]", lambda text: text.replace('"seconds": ', '"seconds": 1')]
)
def test_a_damaged_result_is_named_and_made_again(spoil, vanilla):
    folder, first = vanilla
    shutil.copytree(folder, "xilkit-results")
    path = Path("xilkit-results", f"{VANILLA.key}.json")
    path.write_text(spoil(path.read_text()))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        assert numbers(bench("strength", methods=["Vanilla"], **QUICK)) == first
    assert json.loads(path.read_text())["versions"]["torch"]


def test_a_newer_result_is_never_made_again(vanilla):
    path = Path(shutil.copytree(vanilla[0], "xilkit-results"), f"{VANILLA.key}.json")
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ValueError, match=f"{path.name} has version 2, from a newer xilkit"):
        bench("strength", methods=["Vanilla"], **QUICK)


def test_an_error_does_not_overwrite_a_good_result(vanilla, monkeypatch):
    shutil.copytree(vanilla[0], "xilkit-results")
    monkeypatch.setattr(worker, "_scores", lambda *_: 1 / 0)
    store = Store("xilkit-results")
    assert sweep([VANILLA], store, True, 1, None, "cpu", False)[VANILLA.key]["status"] == "raised"
    assert store.read()[VANILLA.key]["scores"]["test_accuracy"] > 0


def test_only_the_papers_own_methods_get_their_figures():
    means = [published.figure("main", "mnist", name, "test_accuracy")[0] for name in ("RRR", "RRR (yours)")]
    assert means[0] > 90 and math.isnan(means[1])


def test_a_folder_with_one_run_gets_a_report(vanilla):
    assert "<td>Vanilla</td>" in report(vanilla[0]).read_text(encoding="utf-8")


def test_wr_by_the_old_rule_is_kept_aside_and_made_again():
    scores = {"test_accuracy": 50, "wr_gradient": 1, "left_out_gradient": 0, "wr_GradCAM": 45, "left_out_GradCAM": 9}
    store = Store("xilkit-results")
    store.write(VANILLA, {"status": "finished", "explained": True, "seconds": 1, "scores": scores})
    assert store.read()[VANILLA.key]["outdated"] == {"wr_GradCAM": 45}
    (shown,) = stored()
    assert shown.runs["wr_gradient"].tolist() == [1] and "wr_GradCAM" not in shown.runs
    assert bench("main", methods=["Vanilla"], **QUICK).runs["wr_GradCAM"].notna().all()
    assert not store.read()[VANILLA.key]["outdated"]


def test_a_run_whose_worker_was_lost_does_not_stop_the_report():
    lost = base("lesson", "mnist", "CE", 0, 5)
    Store("xilkit-results").write(replace(lost, masks=5), {"status": "raised", "message": "Its worker was lost"})
    assert [outcome.failures() for outcome in stored()] == [["mnist, CE, seed 0: Its worker was lost"]]


def test_failed_runs_are_counted_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr("xilkit.experiments.plans.POWERS", {"lesson": [0, 38]})
    with monkeypatch.context() as broken:
        broken.setattr("xilkit.revise.CE.examples", lambda *_: 1 / 0)
        outcome = bench("strength", methods=["CE", "RRR"], **QUICK)
    assert outcome.table["failed"].tolist() == [1, 1, 0, 1]
    assert all(part in repr(outcome) for part in ("(1 failed)", "ZeroDivisionError", "diverged"))
    assert "<img" in outcome._repr_html_()
    assert bench("strength", methods=["CE", "RRR"], **QUICK).table["failed"].tolist() == [0, 0, 0, 1]


def test_a_late_run_starts_from_the_vanilla_model_and_resumes_from_its_checkpoint(monkeypatch):
    expected = bench("switch", methods=["RRR"], results="whole", **QUICK)
    real, seen = worker.metrics.accuracy, []

    def interrupted(run, split):
        seen.append(getattr(run, "steps", None))
        if len(seen) == 5 + 1 + 3:  # the late run is also measured before its first step
            raise KeyboardInterrupt
        return real(run, split)

    monkeypatch.setattr(worker, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(worker.metrics, "accuracy", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bench("switch", methods=["RRR"], **QUICK)
    assert numbers(bench("switch", methods=["RRR"], **QUICK)) == numbers(expected)
    assert [steps for steps in seen if steps] == [1, 2, 3, 4, 5, 1, 2, 3, 3, 4, 5]


def test_unknown_names_list_the_valid_ones(capsys):
    with pytest.raises(ValueError, match="Choose from: main, robustness"):
        bench("table")
    assert cli.main(["bench", "main", "--methods", "RRR, CDAP"]) == 2
    assert "Unknown method 'CDAP'. Choose from: No decoy, Vanilla, RRR" in capsys.readouterr().err
    assert tuple(EXPERIMENTS) == cli.EXPERIMENTS


def test_robustness_can_be_run_for_one_quality_of_mask():
    command = "bench robustness --datasets mnist --methods CE --seeds 1 --length 5 --workers 1 --qualities arbitrary"
    assert cli.main(command.split()) == 0
    records = [result["settings"] for result in Store("xilkit-results").read().values()]
    made = {(record["method"], record["quality"]) for record in records}
    assert made == {("Vanilla", "correct"), ("CE", "arbitrary")}
    with pytest.raises(ValueError, match="Choose from: correct, incomplete"):
        bench("robustness", qualities=["sloppy"])
    with pytest.raises(ValueError, match='"robustness" only'):
        bench("main", qualities=["empty"])


def test_a_releases_results_open_and_never_pass_for_todays_settings():
    """The sample has the paper's preset as it was at acdde13, and two forms from before that."""
    path = Path(__file__).parents[1] / "samples" / "results-acdde13.jsonl"
    written = [json.loads(line) for line in path.read_text().splitlines()]
    (outcome,) = stored(path)
    assert list(outcome.runs["method"]) == ["Vanilla"] and "wr_LIME" not in outcome.runs  # it had 500 images
    rest = xk.experiments.others(path)
    assert list(rest["method"]) == [each["settings"]["method"] for each in written[:-1]]
    for row, result in zip(rest.to_dict("records"), written, strict=False):
        assert {name: row[name] for name in result["scores"]} == result["scores"]
    assert "Runs with other settings" in report(path).read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="lacks 1 of these runs"):
        bench("main", preset="paper", datasets="mnist", methods="HINT", seeds=1, results=path)


def test_a_wr_of_only_blank_maps_is_no_value():
    settings = base("lesson", "mnist", "RRR", 0, 3)
    Path("old").mkdir()
    scores = {"wr_GradCAM": 0.0, "chance_GradCAM": 0.0, "wr_LIME": 0.0, "chance_LIME": 30.0}
    Store("old").write(settings, {"status": "finished", "scores": scores, "wr_rule": 2})
    assert Store("old").read()[settings.key]["scores"] == {"wr_LIME": 0.0, "chance_LIME": 30.0}


def test_format_version_1_opens_whole():
    (result,) = Store(Path(__file__).parents[1] / "samples" / "result-v1.jsonl").read().values()
    assert result["settings"]["method"] == "RRR" and 90 < result["scores"]["test_accuracy"] <= 100


@pytest.mark.slow
def test_the_bundled_results_fit_todays_settings_and_make_a_report():
    for name in EXPERIMENTS.keys() - {"isic"}:
        assert bench(name, results=BUNDLED, progress=False).table["runs"].min() == (5 if name == "main" else 3)
    page = report(BUNDLED).read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 8 and "href=" not in page


def wait_for(condition):
    """However long it takes on a busy machine. The limit only keeps a real hang from blocking all other tests."""
    deadline = time.monotonic() + 1800
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):  # it can go between any two questions
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.slow
def test_processes_and_dask_give_the_same_numbers_even_when_killed():
    import dask
    from distributed import Client, LocalCluster, WorkerPlugin

    token = Path("one worker must die").absolute()
    token.touch()

    class DiesAtWork(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing":
                with suppress(FileNotFoundError):
                    token.unlink()
                    psutil.Process(os.getpid()).kill()

    options = QUICK | {"length": 40, "methods": ["CE"]}
    expected = numbers(bench("efficiency", results="one", **options))

    arguments = "bench efficiency --datasets mnist --seeds 1 --length 40 --methods CE --results two"
    command = subprocess.Popen(
        [sys.executable, "-m", "xilkit", *arguments.split(), "--workers", "2"], stdout=subprocess.PIPE, text=True
    )
    assert command.stdout.readline().startswith("Runs planned: 7. Stored: 0. To make: 7.")
    wait_for(lambda: stamps("two") or has_ended(psutil.Process(command.pid)))
    before = stamps("two")
    assert before
    children = psutil.Process(command.pid).children(recursive=True)
    command.kill()
    command.wait()
    wait_for(lambda: all(map(has_ended, children)))
    assert numbers(bench("efficiency", results="two", **options | {"workers": 2})) == expected
    assert before.items() <= stamps("two").items()

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "30 minutes"}),
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(DiesAtWork())
        assert numbers(bench("efficiency", scheduler=cluster.scheduler_address, **options)) == expected
        assert not token.exists()
        client.wait_for_workers(2)  # or the cluster could close while the dead one's successor is starting


@pytest.mark.slow
def test_a_scheduler_that_dies_ends_in_a_message():
    launch = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host=127.0.0.1", "--port=0", "--no-dashboard"]
    with subprocess.Popen([*launch, "--scheduler-file=scheduler.json"], stderr=subprocess.DEVNULL) as scheduler:
        try:
            wait_for(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}"))
            address = json.loads(Path("scheduler.json").read_text())["address"]
            arguments = f"-m xilkit bench main --methods CE --seeds 1 --length 1 --scheduler {address}".split()
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
            command = subprocess.Popen([sys.executable, *arguments], env=environment, **pipes)
            assert any(line.startswith("Waiting for a worker") for line in command.stdout)
        finally:
            scheduler.kill()
    error = command.communicate()[1]
    assert command.returncode == 2 and f"xilkit: The Dask scheduler at {address} has gone" in error
    assert error.endswith("the same command goes on.\n") and not stamps()  # Dask's own log may stand before it
