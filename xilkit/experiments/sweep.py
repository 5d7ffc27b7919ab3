"""Make the runs that a store lacks: in this process, on local processes, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import closing, contextmanager
from functools import partial

from tqdm import tqdm

from xilkit._util.checks import whole_number
from xilkit._util.devices import pick_device
from xilkit._util.processes import processes, usable_cores
from xilkit.experiments.settings import Settings
from xilkit.experiments.store import Result, Results, Store
from xilkit.experiments.worker import carry_out

ATTEMPTS = 3  # with new processes, after one has died


def sweep(
    plan: list[Settings],
    store: Store,
    explain: bool,
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    progress: bool,
) -> Results:
    """The result of each run. One that raised an error last time is tried again; one that diverged is not."""
    runs, results, is_joined = {run.key: run for run in plan}, store.read(), store.folder.is_file()

    def serves(result: Result) -> bool:
        has_wr = result["explained"] and (is_joined or not result["outdated"])
        return result["status"] != "raised" and (has_wr or not explain)

    missing = [run for key, run in runs.items() if key not in results or not serves(results[key])]
    if missing and is_joined:
        raise ValueError(f"{store.folder} lacks {len(missing)} of these runs. Give a folder to make them in.")
    if workers is None:
        workers = usable_cores() if scheduler or pick_device(device).type == "cpu" else 1
    workers = min(whole_number("workers", workers, 1), len(missing))
    if progress:
        print(f"Runs planned: {len(runs)}. Stored: {len(runs) - len(missing)}. To make: {len(missing)}.", flush=True)
    if missing:
        store.folder.mkdir(parents=True, exist_ok=True)
        make = partial(carry_out, store=store, device=device, explain=explain)
        with closing(_made(missing, make, workers, scheduler)) as ended:  # so that an interrupt ends the workers
            for run, result in tqdm(ended, total=len(missing), unit="run", smoothing=0, disable=not progress):
                # If a run fails when it is made again for its wr, the scores that it had stay in the store.
                if result["status"] != "raised" or results.get(run.key, result)["status"] == "raised":
                    store.write(run, result)
                results[run.key] = result
                if result["status"] != "raised" and not run.may_be_continued:
                    store.checkpoint(run).unlink(missing_ok=True)
    return results


def _made(
    runs: list[Settings], make: Callable[[Settings], Result], workers: int, scheduler: str | None
) -> Generator[tuple[Settings, Result], None, None]:
    """Each run with its result, as soon as it has ended."""
    if workers == 1 and not scheduler:
        yield from zip(runs, map(make, runs), strict=True)
        return
    for attempt in range(1, ATTEMPTS + 1):
        with _cluster(scheduler) if scheduler else processes(workers) as executor:
            futures, runs = {executor.submit(make, run): run for run in runs}, []
            for future in as_completed(futures):
                error = future.exception()
                if error is None:
                    yield futures[future], future.result()
                elif isinstance(error, BrokenExecutor) and attempt < ATTEMPTS:
                    runs.append(futures[future])
                else:
                    yield futures[future], {"status": "raised", "message": f"Its worker was lost: {error!r}"}
        if not runs:
            return


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A scheduler needs Dask: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    with client:
        if not client.nthreads():
            print("Waiting for a worker to join the scheduler.", flush=True)
        try:
            yield client.get_executor(pure=False)
        except (CancelledError, OSError) as error:
            if client.status == "running":
                raise
            raise ValueError(
                f"The Dask scheduler at {address} has gone. Finished runs are stored, and the same command goes on."
            ) from error
