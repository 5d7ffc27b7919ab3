"""Which rows are for training, validation and testing."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from xilkit._util.checks import number
from xilkit._util.randomness import derive_seed


def stratified(
    names: Sequence[str], groups: Sequence[Hashable], validation: float, test: float, seed: int
) -> tuple[list[int], list[int], list[int]]:
    """The training, validation and test rows, with the same shares of every group, and the groups mixed.

    A hash of each name decides, so a new file moves at most two others. Every group keeps a training row,
    and a group of two or more has a test row unless `test` is 0.
    """
    validation, test = number("validation", validation, most=1), number("test", test, most=1)
    if validation + test >= 1:
        raise ValueError(f"Shares of {validation:g} for validation and {test:g} for testing leave none for training.")
    hashes = [derive_seed(seed, "split", ascii(name)) for name in names]
    members = defaultdict(list)
    for _, row, group in sorted(zip(hashes, range(len(names)), groups, strict=True)):
        members[group].append(row)

    train_rows, val_rows, test_rows = list[int](), list[int](), list[int]()
    for rows in members.values():
        tested = min(max(round(test * len(rows)), int(test > 0)), len(rows) - 1)
        held = min(tested + round(validation * len(rows)), len(rows) - 1)
        test_rows += rows[:tested]
        val_rows += rows[tested:held]
        train_rows += rows[held:]
    for rows in (train_rows, val_rows, test_rows):
        rows.sort(key=hashes.__getitem__)
    return train_rows, val_rows, test_rows
