"""The rule that decides an item, and the statistics of a tally."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

Z = 1.959964  # for 95%


def majority(votes: Sequence[str]) -> str | None:
    """The answer with at least two votes, and more than any other."""
    (best, most), (_, next_most) = [*Counter(votes).most_common(2), ("", 0), ("", 0)][:2]
    return best if most >= 2 and most > next_most else None


def wilson(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    if total == 0:
        return 0.0, 1.0
    centre, spread = count + Z**2 / 2, Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
    return max((centre - spread) / (total + Z**2), 0.0), min((centre + spread) / (total + Z**2), 1.0)


def sign_test(wins: int, losses: int) -> float:
    """The chance that a fair coin splits at least this unevenly, either way."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(2 * tail / 2 ** (wins + losses), 1.0)


def alpha(items: Iterable[Sequence[str]]) -> float | None:
    """Krippendorff's nominal α of each item's votes: 1 is full agreement, and 0 is chance. None if undefined."""
    rated = [votes for votes in items if len(votes) > 1]
    pooled = [vote for votes in rated for vote in votes]
    return 1 - sum(map(_disagreement, rated)) / _disagreement(pooled) if len(set(pooled)) > 1 else None


def _disagreement(votes: Sequence[str]) -> float:
    """For each vote, the share of the others that differ from it, summed."""
    return (len(votes) ** 2 - sum(count**2 for count in Counter(votes).values())) / (len(votes) - 1)
