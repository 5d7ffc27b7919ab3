"""What a release offered is still there. Later work may add to it, and never takes from it."""

import json
from importlib import metadata
from pathlib import Path

import pytest
from surface import describe

RELEASES = sorted((Path(__file__).parents[1] / "samples").glob("surface-*.json"))
BY_PLACE = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")


def takes_the_same_calls(old, new):
    """Old parameters keep their place and default, and no new one is required."""
    old_places, new_places = ([each for each in parameters if each[1] in BY_PLACE] for parameters in (old, new))
    added = [each for each in new if each not in old]
    optional = all(default != "required" or kind.startswith("VAR") for _, kind, default in added)
    return new_places[: len(old_places)] == old_places and all(each in new for each in old) and optional


def broken(released, today):
    """What is gone or has changed, as (released, today)."""
    changes = {}
    for key, old in released.items():
        new = today.get(key)
        if old != new and not (key.endswith("()") and new is not None and takes_the_same_calls(old, new)):
            changes[key] = old, new
    return changes


def test_nothing_that_was_released_is_gone_or_changed():
    today = describe()
    assert RELEASES
    for release in RELEASES:
        assert broken(json.loads(release.read_text()), today) == {}, release.name


A, B = ["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "1"]


@pytest.mark.parametrize(
    ("parameters", "allowed"),
    [
        ([A, B, ["c", "KEYWORD_ONLY", "None"]], True),
        ([A, B, ["c", "KEYWORD_ONLY", "required"]], False),
        ([A, ["c", "POSITIONAL_OR_KEYWORD", "None"], B], False),
        ([A, ["b", "POSITIONAL_OR_KEYWORD", "2"]], False),
        ([A, ["b", "KEYWORD_ONLY", "1"]], False),
        ([A], False),
        (None, False),
    ],
)
def test_only_an_optional_addition_is_allowed(parameters, allowed):
    assert (broken({"f()": [A, B]}, {"f()": parameters}) == {}) == allowed


def test_exported_notebooks_find_what_they_probe_for():
    from xilkit.cli import main

    assert callable(main)
    assert any(need.startswith("captum") and "extra" not in need for need in metadata.requires("xilkit"))
