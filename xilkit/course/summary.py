"""A class's results on one page, to show in the next lecture. It names no student."""

from collections import Counter
from statistics import median
from typing import Any

import pandas as pd

from xilkit._util.pages import page as whole_page
from xilkit.course.hand_ins import HandIn
from xilkit.course.progress import STATES

HEAD = ["Shortcut", "Students", "Named it", "Repair point", "Median accuracy before", "and after", "Mistaken for"]


def page(rows: list[dict[str, Any]], works: list[HandIn], skipped: int) -> str:
    points = Counter(row["points"] for row in rows)
    spread = "; ".join(f"{count} with {value:g}" for value, count in sorted(points.items(), reverse=True))
    by_kind = [_of_kind(kind, rows) for kind in sorted({row["shortcut"] for row in rows})]
    parts = [f"<p>Students: {len(rows)}. Points: {spread}.</p>", "<h2>Mysteries, replayed</h2>", _table(HEAD, by_kind)]
    exercises = sorted({key for work in works for key in work.exercises})[:40]
    if exercises:
        counts = [
            [state.capitalize(), *(sum(work.exercises.get(key) == state for work in works) for key in exercises)]
            for state in STATES
        ]
        parts += ["<h2>Exercises, self-reported</h2>", _table(["", *(key[:8] for key in exercises)], counts)]
    if skipped:
        parts.append(f"<p>Files that were not graded: {skipped}. <code>problems.txt</code> says which, and why.</p>")
    return whole_page("Class summary", parts)


def _of_kind(kind: str, rows: list[dict[str, Any]]) -> list[Any]:
    rows = [row for row in rows if row["shortcut"] == kind]

    def middle(column: str) -> str:
        values = [row[column] for row in rows if column in row]
        return f"{median(values):.0f}%" if values else "–"

    wrong = Counter(row["answer"][:30] for row in rows if row["answer"] != kind)
    earned = [len(rows) - wrong.total(), sum(row["repair_point"] > 0 for row in rows)]
    mistaken = ", ".join(f"{answer} ({count})" for answer, count in wrong.most_common(3))
    return [kind, len(rows), *earned, middle("accuracy_before"), middle("accuracy_after"), mistaken]


def _table(head: list[str], rows: list[list[Any]]) -> str:
    return pd.DataFrame(rows, columns=head).to_html(index=False, border=0, justify="left")
