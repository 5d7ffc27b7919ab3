import re
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import Saliency
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import xilkit as xk
from xilkit.datasets import from_table


def clinic(count=200):
    random = np.random.default_rng(0)
    ill = random.random(count) < 0.4
    frame = pd.DataFrame(
        {
            "age": (50 + 8 * ill + 10 * random.normal(size=count)).round(1),
            "income": random.uniform(500, 90_000, count).round(2),
            "ward": random.choice(["north", "south", "Zürich"], count),
            "drug": np.where(ill, "yes", "no"),
            "outcome": np.where(ill, "ill", "well"),
        }
    )
    frame.loc[::9, "age"] = frame.loc[::11, "ward"] = np.nan
    return frame


def same(first, second):
    pairs = [(getattr(first, part), getattr(second, part)) for part in ("train", "val", "test")]
    are_equal = all(torch.allclose(a.x.inputs, b.x.inputs, atol=1e-5) and a.y.equal(b.y) for a, b in pairs)
    return are_equal and (first.columns, first.classes) == (second.columns, second.classes)


@pytest.fixture(scope="module")
def titanic():
    return xk.datasets.titanic()


@pytest.fixture(scope="module")
def fooled(titanic):
    return xk.train(xk.models.mlp(titanic), titanic)


def test_the_inputs_are_those_of_scikit_learns_transformers_fitted_on_the_training_rows():
    task = from_table(clinic(), "outcome")
    theirs = make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True)), ["age"]),
        (StandardScaler(), ["income"]),
        (make_pipeline(SimpleImputer(strategy="constant", fill_value=""), OneHotEncoder()), ["ward", "drug"]),
    ).fit(task.train.x.frame)
    lower = task.test.x.frame  # ours sorts categories whatever their letter case, which moves Zürich
    assert np.allclose(task.test.x.inputs[:, [0, 1, 2, 3, 6, 4, 5, 7, 8]], theirs.transform(lower), atol=1e-5)
    assert task.train.x.table.inputs_in(task.test.x.channels).equal(task.test.x.inputs)


def continental(frame, path):
    text = frame.assign(income=[f"{each:,.2f} €".translate(str.maketrans(",.", ".,")) for each in frame.income])
    rows = text.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    path.write_text(f"Clinic, 2026;;;;\r\n;;;;\r\n{rows}Total;1.000,5;;;\r\n", "utf-8-sig", newline="")


SAVED = {
    "plain": lambda frame, path: frame.to_csv(path, index=False),
    "continental": continental,
    "thousands": lambda frame, path: frame.assign(income=frame.income.map("${:,.2f}".format)).to_csv(path, index=False),
    "tabs and ?": lambda frame, path: frame.to_csv(path, sep="\t", na_rep="?", index=False),
    "R": lambda frame, path: frame.to_csv(path, na_rep="NA", index=False, quoting=2),
    "with its index": lambda frame, path: frame.to_csv(path),
    "sloppy": lambda frame, path: frame.replace({"north": " North", "yes": "YES "}).to_csv(path, index=False),
    "workbook": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.filterwarnings("ignore:These columns were left out")
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_dataframes_task(form, tmp_path):
    path = tmp_path / ("clinic.xlsx" if form == "workbook" else "clinic.csv")
    SAVED[form](clinic(), path)
    task = from_table(path, "Outcome ")
    assert same(task, from_table(clinic(), "outcome"))
    assert task.encode(path)[task.test.x.own].inputs.equal(task.test.x.inputs)


def test_an_ambiguous_number_follows_the_other_columns_or_is_refused(tmp_path):
    path, rows = tmp_path / "a.csv", [f"1.{200 + row % 7};{{}};{row % 2}" for row in range(40)]
    for other, first in (("2,5", 1200), ("2.5", 1.2)):
        path.write_text("\n".join(["a;b;y", *(row.format(other) for row in rows)]))
        assert from_table(path, "y").train.x.table.frame.a[0] == first
    path.write_text("\n".join(["a;b;y", *(row.format(2) for row in rows)]))
    with pytest.raises(ValueError, match=r"line 2 has 1\.200 under 'a', which could be 1\.2 or 1200"):
        from_table(path, "y")


def test_ids_free_text_and_empty_columns_are_left_out_and_named():
    frame = clinic().sort_values("outcome").reset_index(drop=True)
    extra = {"row": range(1, 201), "CustomerId": np.arange(200) ** 3, "note": [f"seen on day {i}" for i in range(200)]}
    with pytest.warns(UserWarning, match="row, CustomerId, note, blank"):
        task = from_table(frame.assign(**extra, blank=np.nan, salary=np.arange(200) ** 2 * 97, paid=1), "outcome")
    assert task.columns == ("age", "income", "ward", "drug", "salary", "paid")
    assert task.left_out == ("row", "CustomerId", "note", "blank") and task.train.x.inputs.isfinite().all()


def changed(column, row, value):
    frame = clinic().astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "label", "message"),
    [
        (clinic(), None, "Name the column to predict.*age, income"),
        (clinic(), "outcom", "no column 'outcom'.*drug, outcome"),
        (clinic(), "income", "200 different numbers, so it is a measurement"),
        (changed("outcome", 7, None), "outcome", "row 7 has no label"),
        (changed("outcome", 8, "wel"), "outcome", "row 8 has the label 'wel', which fewer than three"),
        (changed("age", 5, "5O"), "outcome", "row 5 has '5O' under 'age', which otherwise holds numbers"),
        (clinic()[["outcome"]], "outcome", "no column of numbers or of categories"),
        (clinic()[:0], "outcome", "no rows"),
        (clinic().rename(columns={"age": "ward"}), "outcome", "'ward' more than once"),
    ],
)
def test_a_faulty_table_gets_a_message_that_names_the_cause(frame, label, message):
    with pytest.raises(ValueError, match=message):
        from_table(frame, label)


def test_a_table_past_the_limits_is_refused(tmp_path):
    with pytest.raises(ValueError, match="1,000 columns"):
        from_table(pd.DataFrame(np.zeros((3, 1001))), 0)
    (tmp_path / "a.csv").write_text("a,y\n" + "1,2\n" * 1_000_001)
    with pytest.raises(ValueError, match="1,000,000 rows"):
        from_table(tmp_path / "a.csv", "y")


def parts_of(task, heading):
    return [set(split.x.frame[heading]) for split in (task.train, task.val, task.test)]


@pytest.mark.filterwarnings("ignore:These columns were left out")
def test_copies_and_patients_stay_in_one_part_and_a_split_column_is_followed():
    frame = clinic()
    for task, heading in (
        (from_table(pd.concat([frame, frame]).assign(id=range(400)), "outcome"), "income"),
        (from_table(frame.assign(patient_id=np.arange(200) // 4), "outcome"), "patient_id"),
        (from_table(frame.assign(home=np.arange(200) % 40), "outcome", groups="home"), "home"),
    ):
        train, val, test = parts_of(task, heading)
        assert val and test and not (train & val or train & test or val & test)
    task = from_table(frame.assign(split=["train"] * 150 + ["Test"] * 50), "outcome")
    assert sorted(task.test.x.own.tolist()) == list(range(150, 200)) and "split" not in task.columns
    with warnings.catch_warnings(action="error"):  # equal answers to two questions are no copies
        assert len(from_table(frame[["ward", "drug", "outcome"]], "outcome").test) == 40


def test_dropping_a_column_keeps_the_split(titanic):
    smaller = xk.datasets.titanic(drop="boat")
    assert smaller.test.x.own.equal(titanic.test.x.own) and "boat" not in smaller.columns
    assert len(titanic.train) + len(titanic.val) + len(titanic.test) == 1309


def test_new_rows_may_have_unseen_categories_and_their_columns_in_any_order():
    task = from_table(clinic(), "outcome")
    new = pd.DataFrame({"Drug": ["YES", "maybe"], "ward": ["east", None], "income": [9e9, 1], "age": [None, "31.5"]})
    assert task.encode(new).inputs[:, 3:].tolist() == [[0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0]]
    assert task.encode(new).inputs[0, :2].tolist() == [0, 1] and task.encode(new).text(0)[:2] == [
        "missing",
        "9000000000",
    ]
    model = xk.models.mlp(task)
    assert model(task.encode(new)).argmax(dim=1).equal(xk.metrics.predict(model, task.encode(new)))
    with pytest.raises(ValueError, match="no column 'ward'"):
        task.encode(new.drop(columns="ward"))
    with pytest.raises(ValueError, match="'old' under 'age'"):
        task.encode(new.assign(age="old"))


def test_carrying_moves_a_whole_column_also_onto_new_rows(titanic, fooled):
    x, donors = titanic.test.x[:50], titanic.train.x[:50]
    expected = x.frame.assign(boat=donors.frame.boat, age=donors.frame.age)
    for recipients in (x, titanic.encode(x.frame)):
        carried = titanic.kind.paste(recipients, donors, x.mask(["boat", "age"]).expand(50, 1, 1, -1))
        assert carried.frame.equals(expected) and carried.inputs.equal(titanic.encode(expected).inputs)
    assert float(xk.metrics.reliance(fooled, titanic, "boat", titanic.without("sex"))) > 60


class Reads(nn.Module):
    """Its logit is the sum of one column's inputs, each with a weight of its own."""

    def __init__(self, task, column):
        super().__init__()
        is_its = task.train.x.table.column_of == task.columns.index(column)
        self.weight = nn.Parameter(is_its * torch.linspace(1, 2, len(is_its)))

    def forward(self, x):
        return x @ self.weight


EXPLAINERS = [getattr(xk.explain, name) for name in ["input_gradient", "lime", "integrated_gradients", "occlusion"]]


@pytest.mark.parametrize(
    "explainer", [*EXPLAINERS, xk.explain.gradient_shap, xk.explain.from_captum(Saliency)], ids=repr
)
@pytest.mark.parametrize("column", ["embarked", "fare"])
def test_each_explainer_names_the_one_column_that_a_model_reads(titanic, explainer, column):
    maps = explainer(Reads(titanic, column), titanic.test.x[:4])
    assert maps.shape == (4, 1, 1, 9)
    assert maps.abs().flatten(1).argmax(dim=1).tolist() == [titanic.columns.index(column)] * 4


def test_rrr_is_the_squared_gradient_on_all_inputs_of_the_marked_column(titanic, fooled):
    x, y = titanic.train.x[:8], titanic.train.y[:8]
    inputs = x.inputs.requires_grad_()
    (g,) = torch.autograd.grad(fooled.model(inputs).log_softmax(dim=1).sum(), inputs)
    expected = g[:, x.table.column_of == x.columns.index("boat")].square().sum(dim=1).mean()
    found = xk.revise.RRR()(fooled.model, x, y, wrong=x.mask("boat").expand(8, 1, 1, -1))
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("strategy", ["Transplant", "RRR", "CE", "Refit"])
def test_each_strategy_teaches_the_model_to_do_without_the_leaks(titanic, fooled, strategy):
    feedback = xk.Feedback(titanic).ignore(xk.audit(fooled, titanic)[0]).ignore("body")
    run = xk.train(fooled, titanic, feedback, getattr(xk.revise, strategy)())
    assert feedback.ignored == {"boat", "body"} and float(xk.metrics.reliance(run, titanic, feedback)) < 15
    assert xk.metrics.accuracy(run, titanic.without("boat", "body")) > 74


def test_compare_judges_a_repair_and_draws_it(titanic, fooled):
    feedback = xk.Feedback(titanic)
    for index in range(40):  # feedback on single rows serves too
        feedback.add(index, wrong=["boat"])
    result = xk.compare({"before": fooled, "after": xk.repair(fooled, titanic, feedback)}, titanic, images=5)
    assert result.verdict.kind == "expected loss" and "no longer reacts to boat" in str(result.verdict)
    assert result.table.wr_LIME["before"] >= 50 and "wr, integrated gradients" in result._repr_html_()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda task, model, feedback: xk.explain.gradcam(model, task.test.x[:1]),
        lambda task, model, feedback: xk.explain.contextual_decomposition(model, task.test.x[:1]),
        lambda task, model, feedback: xk.train(model, task, feedback, xk.revise.RRRG()),
        lambda task, model, feedback: xk.train(model, task, feedback, xk.revise.Swap()),
        lambda task, model, feedback: xk.train(model, task, feedback, xk.revise.CE(value=0)),
        lambda task, model, feedback: xk.obtain.spread(task, feedback),
        lambda task, model, feedback: xk.models.lesson_cnn(task),
        lambda task, model, feedback: xk.datasets.with_shortcut(task, "stripe"),
        lambda task, model, feedback: xk.metrics.background_test(model, task),
        lambda task, model, feedback: feedback.ignore("colour"),
    ],
)
def test_a_method_that_makes_no_sense_on_a_table_says_so(titanic, fooled, attempt):
    with pytest.raises(ValueError, match=r"table|[Aa] row|Unknown column"):
        attempt(titanic, fooled, xk.Feedback(titanic).ignore("boat"))


def pipeline(classifier):
    numbers, words = make_pipeline(SimpleImputer(), StandardScaler()), OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((numbers, ["age", "income"]), (words, ["ward", "drug"])), classifier)


@pytest.mark.filterwarnings("ignore:These columns were left out")
@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), LinearSVC(), FixedThresholdClassifier(LogisticRegression(), threshold=0.97)]
)
def test_a_scikit_learn_pipeline_is_scored_by_its_own_answers_and_audited(classifier):
    frame = clinic().assign(id=range(200))
    task = from_table(frame, "outcome")
    model = pipeline(classifier).fit(frame.drop(columns="outcome"), frame.outcome)
    answers = [task.classes[each] for each in xk.metrics.predict(model, task.test.x)]
    assert answers == model.predict(frame.iloc[task.test.x.own]).tolist()
    assert xk.audit(model, task)[0].name == "drug"
    assert (
        float(xk.metrics.reliance(model, task, "drug")) > 30 > 5 > abs(float(xk.metrics.reliance(model, task, "ward")))
    )


def test_other_scikit_learn_models_are_refused_with_the_reason(titanic):
    frame, y = titanic.train.x.frame[["fare"]].fillna(0), titanic.train.y
    fitted, other_classes = DecisionTreeClassifier().fit(frame, y), DecisionTreeClassifier().fit(frame, y + 5)
    on_an_array = LogisticRegression().fit(titanic.train.x.inputs.numpy(), y)
    for attempt, message in (
        (lambda: xk.audit(LogisticRegression(), titanic), "not a fitted classifier"),
        (lambda: xk.audit(LinearRegression().fit([[0], [1]], [0, 1]), titanic), "not a fitted classifier"),
        (lambda: xk.audit(on_an_array, titanic), "Fit it on a DataFrame"),
        (lambda: xk.audit(other_classes, titanic), "model's classes are"),
        (lambda: xk.repair(fitted, titanic, xk.Feedback(titanic).ignore("boat")), "no gradient"),
        (lambda: xk.explain.input_gradient(fitted, titanic.test.x[:1]), "no gradient"),
    ):
        with pytest.raises(ValueError, match=message):
            attempt()


def test_iris_cancer_has_raw_numbers_and_its_iris_columns_can_be_zeroed():
    task = xk.datasets.iris_cancer()
    assert (len(task.train), len(task.test), len(task.columns)) == (66, 34, 34)
    assert np.allclose(task.test.x.inputs, task.test.x.frame.to_numpy())
    zeroed = task.without(*task.columns[:4]).x.inputs
    assert not zeroed[:, :4].any() and zeroed[:, 4:].equal(task.test.x.inputs[:, 4:])
    assert task.train.shortcut[0].flatten().tolist() == [True] * 4 + [False] * 30


def test_markup_in_a_heading_or_a_value_stays_text():
    frame = clinic().replace({"yes": "<b>$x^$"}).rename(columns={"drug": "<script>$a_$"})
    task = from_table(frame, "outcome")
    model = xk.train(xk.models.mlp(task), task, steps=50)
    page = xk.audit(model, task)._repr_html_()
    assert "&lt;script&gt;" in page and not re.search("<script|<b>\\$", page)
    assert xk.plots.explanations(model, task.test[:3], [xk.explain.input_gradient])._repr_png_()


def test_the_labs_columns_and_runs_come_back_from_its_file(titanic, fooled, tmp_path):
    def send(lab, command, *arguments):
        lab._receive({"command": command, "arguments": list(arguments)})
        assert not lab._status["notice"]

    lab = xk.Lab(titanic, fooled, file=tmp_path / "a.xilkit")
    lab.feedback.add(0, wrong=["age", "fare"], label="died")
    for place, is_ignored in ((7, True), (1, True), (1, False), (2, False), (0, True)):
        send(lab, "column", "id", place, is_ignored)
    send(lab, "undo")
    assert lab._marks["mask"] == "000001010"
    lab.train("Refit")
    send(lab, "column", "id", 8, True)
    lab.save(tmp_path / "b.xilkit")

    again = xk.Lab(xk.datasets.titanic(), fooled, file=tmp_path / "b.xilkit")
    assert again.feedback.ignored == {"boat", "body"} and again.feedback[0].label == 0
    assert again.inputs("1. Refit").feedback.ignored == {"boat"} and again.verdict == lab.verdict
    assert "no longer reacts to fare and boat" in str(again.verdict)
    for selector in ("uncertain", "clusters"):
        send(again, "select", selector)


@pytest.mark.filterwarnings("ignore:These columns were left out")
def test_serial_numbers_and_dates_are_left_out_however_they_come(tmp_path):
    frame = clinic(600).sort_values("outcome").reset_index(drop=True).sample(200, random_state=0).sort_index()
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(200) % 30, "D")
    frame = frame.assign(serial=7 * np.arange(200), day=days, stay=days - days[0])
    assert from_table(frame, "outcome").left_out == ("serial", "day")
    pd.concat([frame, frame[:3]]).drop(columns="stay").to_csv(tmp_path / "a.csv")
    assert from_table(tmp_path / "a.csv", "outcome").left_out == ("Unnamed: 0", "serial", "day")
    train, _, test = parts_of(from_table(frame.assign(customer_id=np.arange(200) // 4), "outcome"), "customer_id")
    assert not train & test
    with pytest.raises(ValueError, match="row 0 has the split 'tset'"):
        from_table(frame.assign(split=["tset"] + ["train", "test"] * 99 + ["test"]), "outcome")


def test_pandas_type_category_keeps_values_apart_that_look_alike():
    frame = clinic().assign(gene=["AA", "Aa", "aa", "AA"] * 50, code=[*map(str, range(19)), "other"] * 10)
    with pytest.warns(UserWarning, match="'AA' and .* were taken to be one category"):
        from_table(frame, "outcome", drop="code")
    task = from_table(frame.astype({"gene": "category", "code": "category"}), "outcome")
    assert task.train.x.table.column_of.bincount()[-2:].tolist() == [3, 20]


def test_a_new_row_is_read_as_the_training_rows_were(tmp_path):
    frame = clinic().assign(sign=["+", "-"] * 100, region=["NA", "EU"] * 100, paid=[True, False] * 100)
    task = from_table(frame.assign(share=np.arange(200) % 7 / 10), "outcome")
    row = {"age": 50, "income": 45000, "ward": "north", "drug": "no", "sign": "-", "region": "NA", "paid": 1}
    expected = task.encode(pd.DataFrame([row | {"share": 0.66, "paid": True}, task.train.x.frame.iloc[0].to_dict()]))
    assert task.encode(row | {"share": "66%"}).inputs.equal(expected.inputs[:1]) and (expected.codes >= 0)[0, 2:7].all()
    continental(clinic(), tmp_path / "a.csv")
    (tmp_path / "new.csv").write_text("age;income;ward;drug\n50;45.000;north;no\n")
    assert from_table(tmp_path / "a.csv", "outcome").encode(tmp_path / "new.csv").frame.income[0] == 45000


def test_a_model_for_other_inputs_or_classes_is_refused(tmp_path):
    frame = clinic()
    task = from_table(frame, "outcome")
    network = xk.train(xk.models.mlp(task), task, steps=1)
    with pytest.raises(ValueError, match="other columns or categories"):
        xk.audit(network, from_table(frame[frame.columns[::-1]], "outcome"))
    swapped = pipeline(LogisticRegression()).fit(frame, (frame.outcome == "ill").astype(int))
    with pytest.raises(ValueError, match="worse than guessing"):
        xk.audit(swapped, task)
    for drug, is_refused in ((frame.drug == "yes", False), (" " + frame.drug, True)):
        frame.assign(drug=drug).to_csv(tmp_path / "a.csv", index=False)
        theirs = pd.read_csv(tmp_path / "a.csv")
        model = pipeline(LogisticRegression()).fit(theirs, theirs.outcome)
        with pytest.raises(ValueError, match="Under 'drug'") if is_refused else nullcontext():
            assert xk.metrics.accuracy(model, from_table(tmp_path / "a.csv", "outcome").test) == 100


def test_a_forest_is_scored_on_rows_that_lack_a_column(titanic):
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["sex", "embarked", "boat"]
    forest = make_pipeline(make_column_transformer(words, remainder="passthrough"), RandomForestClassifier(10))
    forest.set_params(randomforestclassifier__random_state=0).fit(titanic.train.x.frame, titanic.train.y)
    assert xk.metrics.accuracy(forest, titanic.test) > 90 > 75 > xk.metrics.accuracy(forest, titanic.without("boat"))


def test_a_repair_is_no_harm_where_the_other_columns_say_little(tmp_path):
    task = from_table(clinic(1000), "outcome")
    model = xk.train(xk.models.mlp(task), task)
    lab = xk.Lab(task, model, file=tmp_path / "a.xilkit")
    lab.feedback.ignore("drug")
    (fixed,) = xk.loop.xil(model, task, obtain=lab.obtain, rounds=1)
    result = xk.compare({"before": model, "after": fixed.run}, task, explainers=[])
    assert result.table.test_accuracy["after"] < 72 and result.verdict.kind == "expected loss"
