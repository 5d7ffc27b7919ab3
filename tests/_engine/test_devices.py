"""Which device is chosen, and the tests of test_gpu.py on a pretend one."""

import gc
import os
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import pytest
import torch

import xilkit as xk
from xilkit._util import devices
from xilkit._util.devices import CPU, on_device, pick_device, why_this_device

TESTS = Path(__file__).parents[1]


@pytest.fixture
def machine(monkeypatch):
    """No device is asked for, and there is no GPU until the test says so."""
    monkeypatch.delenv("XILKIT_DEVICE")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    devices._fault.cache_clear()
    yield monkeypatch
    devices._fault.cache_clear()


def test_a_card_that_fails_a_trial_step_warns_once_and_the_cpu_takes_over(machine, small, fooled):
    def ones(*shape, device=None, real=torch.ones, **options):
        if str(device) == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore lines")
        return real(*shape, device=device, **options)

    machine.setattr(devices, "_wanted", lambda device=None: torch.device(device or "cuda"))
    machine.setattr(torch, "ones", ones)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        runs = [xk.train(fooled, small, steps=1) for _ in range(2)]
        xk.metrics.accuracy(fooled, small.test)
    (warning,) = said
    assert "no kernel image is available for execution on the device), so xilkit uses the CPU" in str(warning.message)
    assert [(run.device, run.status) for run in runs] == [(CPU, "finished")] * 2
    assert "a trial step on cuda failed" in xk.check_setup().summary


def test_mps_is_used_only_when_asked_for(machine):
    machine.setattr(torch.backends.mps, "is_available", lambda: True)
    machine.setattr(torch.mps, "is_available", lambda: True)
    assert pick_device() == CPU and "only with XILKIT_DEVICE=mps" in why_this_device()
    machine.setattr(devices, "_fault", lambda device: "")
    assert pick_device("mps").type == "mps"
    machine.setenv("XILKIT_DEVICE", "mps")
    assert pick_device().type == "mps"
    with on_device("cpu"), on_device(None):
        assert pick_device() == CPU
    machine.undo()


def test_windows_is_told_what_to_install(machine):
    machine.setattr(torch.version, "cuda", None)
    machine.setattr(sys, "platform", "win32")
    assert "has no CUDA" in why_this_device() and "pytorch.org" in why_this_device()


@pytest.mark.parametrize("name", ["cuda", "graphics"])
def test_a_device_that_is_not_there_is_refused(name, machine):
    with pytest.raises(ValueError, match=f"no device '{name}' here. Choose from: .*cpu"):
        pick_device(name)


@pytest.mark.parametrize("strategy", [xk.revise.RRR(), xk.revise.Refit(), xk.revise.CDEP()], ids=str)
def test_a_trainer_is_freed_without_the_garbage_collector(strategy, small, fooled):
    gc.disable()
    try:
        trainer = xk.Trainer(fooled, small, xk.obtain.oracle(small, [0]), strategy, steps=2)
        held = [weakref.ref(trainer), weakref.ref(trainer.data)]
        list(trainer)
        del trainer
        assert [each() for each in held] == [None, None]
    finally:
        gc.enable()


@pytest.mark.slow
def test_the_gpu_tests_pass_on_a_pretend_device():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "pretend_device", TESTS / "_engine" / "test_gpu.py"]
    paths = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert done.returncode == 0 and " passed, 2 skipped" in done.stdout, done.stdout[-5000:]
