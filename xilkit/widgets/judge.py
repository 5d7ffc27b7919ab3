"""The judge's widget. It passes commands to a Sitting, and sends back what there is to see."""

import base64
import threading
from collections.abc import Callable, Iterable
from typing import Any

import traitlets

from xilkit._util.files import PathLike
from xilkit.study import Sitting
from xilkit.widgets.base import Widget, static


class Judge(Widget):
    """Compare two sets of highlights, without knowing whose they are. Each vote is saved at once.

    name:   asked for, if it is not given
    number: 1, 2, 3... from the instructor, which spreads a class evenly over the items; else the name decides
    items:  exactly these, in place of a share, such as a tally's `next_items`
    votes:  the folder for the vote file; by default `votes`, beside the study file
    """

    _esm = static("dom.js", "link.js", "transfer.js", "judge.js")
    _css = static("judge.css")
    _view = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        study_file: PathLike,
        name: str | None = None,
        *,
        number: int | None = None,
        items: Iterable[str] | None = None,
        votes: PathLike | None = None,
    ) -> None:
        self.sitting = Sitting(study_file, name, number=number, items=items, votes=votes)
        self._lock = threading.RLock()  # newer kernels handle messages on another thread than cells
        super().__init__()
        self._refresh()

    def begin(self, name: str, number: int | None = None) -> None:
        self._do(self.sitting.begin, name, number)

    def vote(self, choice: str) -> None:
        """Answer "first", "second" or "equal"."""
        self._do(self.sitting.vote, choice)

    def back(self) -> None:
        self._do(self.sitting.back)

    def more(self, count: int = 10) -> None:
        """Go on past the share."""
        self._do(self.sitting.more, count)

    def save(self, path: PathLike) -> None:
        """Write a copy of the vote file, as Download does."""
        self._do(self.sitting.save, path)

    def _do(self, action: Callable[..., None], *arguments: Any) -> None:
        with self._lock:
            try:
                action(*arguments)
            finally:
                self._refresh()

    def _receive(self, message: dict[str, Any]) -> None:
        self._do(self._obey, message)

    def _obey(self, message: dict[str, Any]) -> None:
        sitting, command = self.sitting, message.get("command")
        if message.get("item") != sitting.item:
            return  # sent twice: it must not answer an item that the judge has not seen
        sitting.notice = ""
        try:
            if command == "download":
                data = base64.b64encode(sitting.export()).decode()
                self.send({"name": sitting.path and sitting.path.name, "data": data, "view": message.get("view")})
            elif command in ("begin", "vote", "back", "more"):
                getattr(sitting, command)(*message.get("arguments", []))
        except (ValueError, OSError) as error:
            sitting.notice = str(error)

    def _refresh(self) -> None:
        sitting = self.sitting
        view: dict[str, Any] = {
            "name": sitting.ballot.judge,
            "number": sitting.ballot.number,
            "item": sitting.item,
            "place": sitting.place,
            "answered": sitting.answered,
            "total": len(sitting.order),
            "spare": len(sitting.spare),
            "file": str(sitting.path),
            "notice": sitting.notice,
        }
        if sitting.item:
            item = sitting.study.items[sitting.item]
            view |= {"label": item.label, "sentences": item.sentences, "shown": sitting.shown, "choice": sitting.choice}
        self._view = view

    def __repr__(self) -> str:
        return "Judge(run the notebook to compare the highlights and vote)"
