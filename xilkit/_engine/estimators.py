"""A fitted scikit-learn classifier or pipeline, seen as a model that has answers and no gradient."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xilkit.rows import Rows, Table

ANSWERS_ONLY = (
    "A scikit-learn model can be audited and scored on a task from xk.datasets.from_table, but it has no gradient to "
    "explain or to train. Fit it again without the column, or use a network such as xk.models.mlp(task)."
)


class Fitted(nn.Module):
    def __init__(self, estimator: Any) -> None:
        super().__init__()
        if not hasattr(estimator, "classes_"):
            raise ValueError(f"This {type(estimator).__name__} is not a fitted classifier. Call its fit method first.")
        self.estimator = estimator

    def forward(self, x: Rows) -> Tensor:
        """(N, K): the logarithms of its probabilities, in the order of the task's classes."""
        if not isinstance(x, Rows):
            raise ValueError(ANSWERS_ONLY)
        model, given = self.estimator, x.frame.filter(items=self.estimator.feature_names_in_)
        is_answer = np.asarray(model.predict(given))[:, None] == np.asarray(model.classes_)
        logits = np.log(model.predict_proba(given) + 1e-6) if hasattr(model, "predict_proba") else 0.0 * is_answer
        # A model may have a threshold of its own, so its answer is put on top.
        logits = np.where(is_answer, logits.max(axis=1, keepdims=True) + 0.01, logits)
        return torch.tensor(logits[:, self._order(x.table.classes)], dtype=torch.float32)

    def check(self, table: Table) -> None:
        """On some training rows, make sure that it reads the columns and numbers the classes as the task does."""
        assert table.known
        x, y = table.known
        frame, names = x.frame, getattr(self.estimator, "feature_names_in_", None)
        if names is None:
            raise ValueError(
                "The model was fitted on an array, and nothing says which columns that had, or whether they were "
                "scaled. Fit it on a DataFrame, such as by fit(task.train.x.frame, task.train.y)."
            )
        for encoder in _encoders(self.estimator):
            for name, categories in zip(encoder.feature_names_in_, encoder.categories_, strict=True):
                if name in frame and not frame[name].isin(categories).any():
                    raise ValueError(
                        f"Under {name!r} the model knows {categories[:3].tolist()}, but the task has "
                        f"{frame[name].unique()[:3].tolist()}. Give from_table the DataFrame that you fitted it on."
                    )
        answers = self(x).argmax(dim=1)
        if np.mean([(answers[y == each] == each).float().mean() for each in y.unique()]) < 0.8 / len(y.unique()):
            raise ValueError(
                f"On the training rows, the model is worse than guessing. The task numbers its classes in the order "
                f"{list(table.classes[:10])}. Fit the model on the labels as the table has them, or on task.train.y."
            )
        if untested := [name for name in frame if name in names and name not in table.columns]:
            said = f"The model gets columns that xilkit leaves out and cannot test: {', '.join(untested)}."
            warnings.warn(f"{said} An id can give the label away, so fit it without them.", stacklevel=6)

    def _order(self, classes: tuple[str, ...]) -> list[int]:
        """It may have been fitted on the labels as the table has them, or on the classes' numbers."""
        own = [str(each).strip().casefold().removesuffix(".0") for each in self.estimator.classes_]
        for wanted in ([name.casefold() for name in classes], [str(number) for number in range(len(classes))]):
            if sorted(own) == sorted(wanted):
                return [own.index(name) for name in wanted]
        raise ValueError(f"The model's classes are {own[:10]}, and the task's are {list(classes[:10])}.")


def _encoders(step: Any) -> Iterator[Any]:
    """The steps of a pipeline that turn named columns of categories into numbers."""
    if hasattr(step, "categories_") and hasattr(step, "feature_names_in_"):
        yield step
    for _, inner, *_ in [*getattr(step, "steps", ()), *getattr(step, "transformers_", ())]:
        yield from _encoders(inner)
