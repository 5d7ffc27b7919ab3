"""Make the runs that a store lacks: in this process, on local processes, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import contextmanager

from xilkit._util.devices import pick_device
from xilkit._util.processes import processes, usable_cores
from xilkit.experiments.progress import progress_bar
from xilkit.experiments.settings import Settings
from xilkit.experiments.store import Result, Store
from xilkit.experiments.worker import carry_out, tidy_up

ATTEMPTS = 3  # with new processes, after one has died


def sweep(
    plan: Sequence[Settings],
    store: Store,
    explain: bool,
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    progress: bool,
) -> dict[Settings, Result]:
    """The result of each run. One that raised an error last time is tried again; one that diverged is not."""
    results = {}
    for settings in plan:
        stored = store.read(settings)
        if stored and explain and stored.get("outdated") and not store.folder.is_file():
            continue
        if stored and stored["status"] != "raised" and (stored["explained"] or not explain):
            results[settings] = stored
    missing = [settings for settings in dict.fromkeys(plan) if settings not in results]
    if missing and store.folder.is_file():
        raise ValueError(f"{store.folder} lacks {len(missing)} of these runs. Give a folder to make them in.")
    on_cpu = scheduler or pick_device(device).type == "cpu"
    if workers is None:
        workers = usable_cores() if on_cpu else 1
    workers = min(workers, len(missing))
    if progress:
        print(f"Runs planned: {len(set(plan))}. Stored: {len(results)}. To make: {len(missing)}.", flush=True)
    if missing:
        store.folder.mkdir(parents=True, exist_ok=True)
        with progress_bar(missing, store, progress) as ended:
            for settings, result in _outcomes(missing, (store, device, explain), workers, scheduler):
                store.write(settings, result)
                ended(settings)
                if result["status"] != "raised":
                    tidy_up(settings, store)
                results[settings] = result
    return results


def _outcomes(
    missing: list[Settings], arguments: tuple[Store, str | None, bool], workers: int, scheduler: str | None
) -> Iterator[tuple[Settings, Result]]:
    if workers == 1 and not scheduler:
        yield from ((settings, carry_out(settings, *arguments)) for settings in missing)
        return
    for attempt in range(1, ATTEMPTS + 1):
        with _cluster(scheduler) if scheduler else processes(workers) as executor:
            futures = {executor.submit(carry_out, settings, *arguments): settings for settings in missing}
            missing = []
            for future in as_completed(futures):
                error = future.exception()
                if error is None:
                    yield futures[future], future.result()
                elif isinstance(error, BrokenExecutor) and attempt < ATTEMPTS:
                    missing.append(futures[future])
                else:
                    yield futures[future], {"status": "raised", "message": f"Its worker was lost: {error!r}"}
        if not missing:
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
