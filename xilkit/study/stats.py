"""The rule that decides an item, and the statistics of a tally."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scipy.stats import binomtest


def majority(votes: Sequence[str]) -> str | None:
    """The answer with at least two votes, and more than any other."""
    counts = Counter(votes)
    most = max(counts.values(), default=0)
    leaders = [answer for answer, count in counts.items() if count == most]
    return leaders[0] if most >= 2 and len(leaders) == 1 else None


def wilson(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return float(low), float(high)


def sign_test(wins: int, losses: int) -> float:
    """The chance that a fair coin splits at least this unevenly, either way."""
    return float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def alpha(items: Iterable[Sequence[str]]) -> float | None:
    """Krippendorff's nominal α of each item's votes: 1 is full agreement, and 0 is chance. None if undefined."""
    rated = [votes for votes in items if len(votes) > 1]
    pooled = [vote for votes in rated for vote in votes]
    return 1 - sum(map(_disagreement, rated)) / _disagreement(pooled) if len(set(pooled)) > 1 else None


def _disagreement(votes: Sequence[str]) -> float:
    """For each vote, the share of the others that differ from it, summed."""
    return (len(votes) ** 2 - sum(count**2 for count in Counter(votes).values())) / (len(votes) - 1)
