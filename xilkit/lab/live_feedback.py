"""`lab.feedback`: the Lab's own masks, so that a change from Python is saved and can be undone, as a stroke is."""

from collections.abc import Callable, Mapping

from xilkit.lab.rows import Row
from xilkit.obtain.feedback import Correction, Feedback


class LiveFeedback(Feedback):
    def __init__(
        self, shown: Feedback, change: Callable[[Mapping[int, Correction | None]], None], runs: Callable[[], list[Row]]
    ) -> None:
        """runs: the Lab's, the newest first"""
        self.task, self._corrections, self._change, self.runs = shown.task, shown._corrections, change, runs
        self._shown = shown

    @property
    def ignored(self) -> frozenset[str]:  # type: ignore[override]
        """It cannot be set, since the Lab would not hear of that. Use `ignore`, or Undo."""
        return self._shown.ignored

    def update(self, corrections: Mapping[int, Correction]) -> "LiveFeedback":
        self._change(corrections)
        return self

    def remove(self, index: int) -> None:
        self._change({int(index): None})
