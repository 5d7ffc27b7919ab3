"""What users' files rest on gives the same values as at each release."""

import json
from importlib import metadata
from pathlib import Path

from stored_values import describe

RELEASES = sorted((Path(__file__).parents[1] / "samples").glob("values-*.json"))


def test_fingerprints_seeds_mysteries_names_and_saved_models_are_unchanged():
    today = describe()
    assert RELEASES
    for release in RELEASES:
        released = json.loads(release.read_text())
        assert len(released) > 100 and {key: today.get(key) for key in released} == released, release.name


def test_exported_notebooks_find_what_they_probe_for():
    from xilkit.cli import main

    assert callable(main)
    assert any(need.startswith("captum") and "extra" not in need for need in metadata.requires("xilkit"))
