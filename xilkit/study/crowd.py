"""The tables that a study writes: its items for a crowd platform, and its judges."""

import re
from html import escape
from pathlib import Path
from typing import Any

from xilkit._readers.tables import write_table
from xilkit._util.files import PathLike
from xilkit.study.formats import read_study

# No template needs `study`, so it comes first: a platform may take the byte order mark for part of that heading.
ITEM_COLUMNS = ["study", "item", "label", "label_html", "first_text", "second_text", "first_html", "second_html"]
JUDGE_COLUMNS = ["judge", "kind", "status", "gold_right", "gold_answered", "votes", "with_majority", "files"]


def export(study_file: PathLike, path: PathLike) -> Path:
    """Write a row for each item. Like study.json, it names no model and marks no gold."""
    study, rows = read_study(study_file), []
    for name, item in study.items.items():
        row = {"study": study.id, "item": name, "label": item.label, "label_html": f"<b>{_html(item.label)}</b>"}
        for side, highlights in (("first", item.a), ("second", item.b)):
            sentences = [(sentence, at in highlights) for at, sentence in enumerate(item.sentences)]
            html = (f"<mark><u>{_html(each)}</u></mark>" if marked else _html(each) for each, marked in sentences)
            row[f"{side}_text"] = " ".join(f"[[{each}]]" if marked else each for each, marked in sentences)
            row[f"{side}_html"] = f"<p>{' '.join(html)}</p>"
        rows.append(row)
    write_csv(path, rows, ITEM_COLUMNS)
    return Path(path).expanduser()


def write_csv(path: PathLike, rows: list[dict[str, Any]], columns: list[str]) -> None:
    if Path(path).suffix.lower() in (".json", ".zip"):
        raise ValueError(f"{path} could be a key or votes, so no table is written over it. End its name in .csv.")
    write_table(path, rows, columns)


def _html(text: str) -> str:
    """Signs after a semicolon become entities too, or `write_table` would guard them with a visible apostrophe."""
    return re.sub(
        r"(?<=;) *[=@+-][ =@+-]*", lambda signs: "".join(f"&#{ord(sign)};" for sign in signs[0]), escape(text)
    )
