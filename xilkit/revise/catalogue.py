"""The strategies that `xk.revise` exports, and the typology that their attributes spell out."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from xilkit import revise
from xilkit.obtain.feedback import MASK_NAMES
from xilkit.revise.strategy import Strategy

if TYPE_CHECKING:
    import pandas as pd


def built_in() -> list[type[Strategy]]:
    """In the order of the Lab's menu."""
    exported: list[Any] = [getattr(revise, name) for name in revise.__all__]  # type: ignore[attr-defined]
    classes: list[Any] = [each for each in exported if isinstance(each, type) and Strategy in each.__mro__[1:]]
    return sorted(classes, key=lambda each: each.order)


def published() -> list[type[Strategy]]:
    return [each for each in built_in() if each.is_published]


def typology(strategies: Iterable[Strategy] | None = None) -> "pd.DataFrame":
    """A column for each strategy, by default the six published ones, and a row for each module.

    Select has no row: any selector goes with any strategy, and the paper always selects at random.
    """
    import pandas as pd

    def joined(words: Iterable[str]) -> str:
        return " + ".join(dict.fromkeys(words))

    columns = {
        strategy.name: {
            "Explain": joined(part.explanation for part in strategy.parts),
            "Obtain": joined(MASK_NAMES.get(part.mask, "no") for part in strategy.parts) + " mask",
            "Revise": joined(part.update for part in strategy.parts),
        }
        for strategy in ([make() for make in published()] if strategies is None else strategies)
    }
    return pd.DataFrame(columns)
