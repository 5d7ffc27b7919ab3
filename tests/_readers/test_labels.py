"""One function makes classes of labels, so all readers agree."""

import numpy as np
import pandas as pd
import pytest

import xilkit as xk
from xilkit._readers.labels import classes_of, missing_among


def texts(labels, words="Note {}."):
    return pd.DataFrame({"text": [words.format(row) for row in range(len(labels))], "label": labels})


@pytest.mark.parametrize(
    ("labels", "classes", "y"),
    [
        (["10", 2, "2.0", "b", "A"], ("2", "10", "A", "b"), [1, 0, 0, 3, 2]),
        (["good.", "ｇｏｏｄ", "good", "good", "Bad", "bad"], ("Bad", "good"), [1, 1, 1, 1, 0, 0]),
        ([-1, 1], ("-1", "1"), [0, 1]),
        ([-1, 0, 1], ("-1", "0", "1"), [0, 1, 2]),
        ([-2, -1, 0, 1, 2], ("-2", "-1", "0", "1", "2"), [0, 1, 2, 3, 4]),
    ],
)
def test_classes_are_numbers_by_value_and_then_words(labels, classes, y):
    assert classes_of(labels, "it") == (classes, y)


def test_texts_and_arrays_number_their_classes_alike():
    labels, x = [*range(12)] * 5, np.random.default_rng(0).random((61, 8, 8))
    of_arrays = xk.datasets.from_arrays(x[:60], labels, x[60:], [0])
    assert xk.datasets.from_texts(texts(labels)).classes == of_arrays.classes == tuple(map(str, range(12)))
    assert xk.datasets.from_arrays(x[:2], ["a", "A"], x[60:], ["a"]).classes == ("A", "a")


def test_a_stray_minus_one_is_no_label():
    labels, x = [0, 1, 2] * 10 + [-1] * 5, np.random.default_rng(0).random((36, 8, 8))
    with pytest.warns(UserWarning, match="label -1 5 times"):
        task = xk.datasets.from_texts(texts(labels))
    assert task.classes == ("0", "1", "2") and len(task.train) + len(task.val) + len(task.test) == 30
    with pytest.warns(UserWarning, match="label -1 5 times"):
        assert xk.datasets.from_arrays(x[:35], labels, x[35:], [0]).train.y.tolist() == labels


def test_na_is_a_class_only_among_its_like():
    assert xk.datasets.from_texts(texts(["NA", "EU", "AS"] * 5)).classes == ("AS", "EU", "NA")
    assert missing_among(["NA", "-", "cat", "#REF!", ""]) == {"NA", "-", "#REF!", ""} and not missing_among(["+", "-"])
    with pytest.raises(ValueError, match=r"line 4 has no label \('NA'\)"):
        xk.datasets.from_texts(texts(["good", "bad", "NA"]))


def test_a_row_of_totals_or_units_is_no_class():
    clean = texts([0, 1] * 20)
    with_total = pd.concat([clean, texts([20], "Total")])
    assert xk.datasets.from_texts(with_total).fingerprint == xk.datasets.from_texts(clean).fingerprint
    for table, line in ((pd.concat([texts(["(0 or 1)"], "words"), clean]), 2), (pd.concat([clean, texts([20])]), 42)):
        with pytest.raises(ValueError, match=f"line {line} has the label .* no other row has"):
            xk.datasets.from_texts(table)


def test_thai_needs_spaces_between_its_words():
    words = ["ฉัน", "หนัง", "เรื่อง", "นี้", "อาหาร", "ชอบ", "{}"]
    assert len(xk.datasets.from_texts(texts([0, 1] * 5, " ".join(words))).classes) == 2
    with pytest.raises(ValueError, match="needs spaces"):
        xk.datasets.from_texts(texts([0, 1] * 5, "".join(words)))
