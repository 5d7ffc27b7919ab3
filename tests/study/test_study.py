import csv
import html
import json
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from xilkit import cli
from xilkit._readers import submissions
from xilkit.study import Pair, Sitting, export, formats, simulate, stats, tally, write_study
from xilkit.study.formats import read_key, read_study
from xilkit.widgets import Judge

SAMPLES = Path(__file__).parents[1] / "samples"
NAMES = ("RA-CNN", "AT-CNN")
GOLD = [Pair(("a triumph .", "it opens on friday ."), "positive", (0,), (1,))]


def pairs(count):
    """The first model always highlights sentence 0, so a test can vote for a model without the key."""
    return [
        Pair((f"film {at} is warm .", "it has a boat .", "it ends ."), "positive", (0,), (1,)) for at in range(count)
    ]


@pytest.fixture
def folder(tmp_path):
    return write_study(tmp_path / "study", NAMES, pairs(4), GOLD).parent


def answer(sitting, wanted):
    """0 for the first model, 1 for the second, 2 for equal."""
    sitting.vote("equal" if wanted == 2 else "first" if wanted in sitting.shown[0] else "second")


def judge(folder, name, wanted=(0, 0, 0, 0), gold=0, **options):
    sitting, key = Sitting(folder, name, **options), read_key(folder)
    while sitting.item:
        item = key.items[sitting.item]
        answer(sitting, gold if item.gold else wanted[item.number])
    return sitting


def crowd_rows(folder, workers=("W1", "W2")):
    return [
        [who, item, "first" if each.first == "a" else "second"]
        for who in workers
        for item, each in read_key(folder).items.items()
    ]


def save(path, rows, encoding="utf-8", **options):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **options).writerows(rows)
    return path


@pytest.mark.parametrize(
    ("names", "counts", "printed"),
    [
        (NAMES, (72, 34, 60), ["43.37% (72)", "20.48% (34)", "36.14% (60)", "p = 0.0003"]),
        (("AT-CNN", "random"), (95, 26, 45), ["57.23% (95)", "15.66% (26)", "27.11% (45)", "p < 0.0001"]),
        (("Random", "AT-CNN"), (26, 95, 45), ["15.66% (26)", "57.23% (95)", "27.11% (45)", "p < 0.0001"]),
    ],
)
def test_the_papers_counts_tally_to_its_table(tmp_path, names, counts, printed):
    write_study(tmp_path, names, pairs(166), GOLD)
    wanted, rows = [at for at, count in enumerate(counts) for _ in range(count)], [["judge", "item", "answer"]]
    for item, each in read_key(tmp_path).items.items():
        words = ["first", "second", "equal"] if each.first == "a" else ["second", "first", "equal"]
        choice = 0 if each.gold else wanted[each.number]
        dissent = 0 if each.gold else (choice + 1) % 3
        rows += [["W1", item, words[choice]], ["W2", item, words[dissent]], ["W3", item, words[choice]]]
    result = tally(tmp_path, save(tmp_path / "results.csv", rows))
    assert tuple(result.counts.values()) == counts and not result.undecided and not result.notes
    for line, figure in zip(repr(result).splitlines()[3:6], printed, strict=False):
        assert line.split()[2] == figure.split()[0] and line.endswith(figure)
    assert repr(result).count(printed[3]) == 2


def test_statistics_against_values_worked_by_hand():
    assert stats.wilson(180, 200) == pytest.approx((0.8506, 0.9343), abs=1e-4)
    assert stats.wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert [stats.sign_test(*each) for each in [(5, 0), (1, 4), (3, 3), (0, 0)]] == [2 / 32, 12 / 32, 1, 1]
    # Seven votes can be paired, four a and three b. Observed: 2/7. Expected: 2 * 4 * 3 / (7 * 6) = 4/7.
    assert stats.alpha(["aaa", "bb", "ab", "e"]) == pytest.approx(0.5)
    assert stats.alpha(["aa", "bb"]) == 1 and stats.alpha(["aa", "aa"]) is None and stats.alpha([]) is None


def test_two_agreeing_votes_decide_unless_another_answer_has_as_many():
    cases = {"": None, "a": None, "aa": "a", "ab": None, "aba": "a", "abe": None, "abee": "e", "aabb": None}
    assert {votes: stats.majority(votes) for votes in cases} == cases and stats.majority("aabbb") == "b"


def test_what_the_judge_gets_is_blind(tmp_path):
    path = write_study(tmp_path, NAMES, pairs(166), GOLD)
    text = path.read_text() + export(tmp_path, tmp_path / "crowd.csv").read_text(encoding="utf-8")
    assert not [word for word in ("CNN", "gold", "seed") if word in text]
    study, key = read_study(path), read_key(tmp_path)
    assert 60 < sum(item.a == [0] for item in study.items.values()) < 107
    assert list(study.items) == sorted(study.items) != list(key.items)
    common = set.intersection(*map(set, study.shares))
    assert sorted(key.items[item].gold for item in common) == [False, True]
    other = read_study(write_study(tmp_path / "other", NAMES, pairs(165), GOLD))
    assert not set(other.items) & set(study.items)  # the seed alone gives nothing away


def test_a_study_is_never_overwritten_by_another(folder):
    before = (folder / "key.json").read_bytes()
    write_study(folder, NAMES, pairs(4), GOLD)
    with pytest.raises(FileExistsError, match="another study"):
        write_study(folder, NAMES, pairs(5), GOLD)
    assert (folder / "key.json").read_bytes() == before
    with pytest.raises(ValueError, match=r"pairs\[0\] must be a whole number from 0 to 0"):
        write_study(folder, NAMES, [Pair(("one .",), "positive", (0,), (1,))], GOLD)
    with pytest.raises(ValueError, match="is a key, not a study file"):
        Sitting(folder / "key.json")
    with pytest.raises(ValueError, match=r"End its name in \.csv"):
        export(folder, folder / "key.json")


def test_numbered_judges_cover_the_items_evenly_each_in_an_order_of_their_own(tmp_path):
    write_study(tmp_path, NAMES, pairs(166), GOLD)
    sittings = [Sitting(tmp_path, f"judge {number}", number=number) for number in range(1, 28)]
    assert max(len(each.order) for each in sittings) == 21
    assert Counter(Counter(item for each in sittings for item in each.order).values()) == {3: 165, 27: 2}
    assert sittings[0].order != sittings[9].order and set(sittings[0].order) == set(sittings[9].order)
    item = sittings[0].order[:1]
    assert {Sitting(tmp_path, f"judge {at}", items=item).shown[0][0] for at in range(20)} == {0, 1}
    sittings[0].more(5)
    assert len(set(sittings[0].order)) == 26


def test_gold_drops_judges_and_a_fourth_judge_breaks_the_tie(folder):
    for at in range(3):
        judge(folder, f"judge {at}", (0, 1, 2, at))
    judge(folder, "careless", gold=2)
    judge(folder, "hasty", items=list(tally(folder).votes))
    result = tally(folder)
    assert result.dropped == {"careless": "failed a gold question", "hasty": "answered no gold question"}
    assert list(result.decisions.values()) == [*NAMES, "equal", None] and result.undecided[0] in repr(result)
    assert result.undecided[0] in result._repr_html_().split("<details>")[1]
    assert len(judge(folder, "fourth", (1, 1, 1, 1), items=result.next_items).order) == 2
    assert tally(folder).counts == {"RA-CNN": 1, "AT-CNN": 2, "equal": 1} and tally(folder).next_items == []


def test_votes_are_resumed_and_two_windows_lose_none(folder):
    one, two = Sitting(folder, "Judge A"), Sitting(folder, " judge  a")
    one.vote("first")
    one.vote("second")
    two.vote("equal")
    again = Sitting(folder, "Judge A")
    assert again.place == 2 and len(list((folder / "votes").iterdir())) == 1
    again.back()
    assert again.choice == "second"
    again.back()
    assert again.choice == "equal"


def test_a_damaged_file_or_a_namesakes_is_left_alone(folder):
    path = judge(folder, "../same", number=1).path
    before = path.read_bytes()
    assert judge(folder, "../same", number=2).path != path and path.read_bytes() == before
    assert tally(folder).counts["RA-CNN"] == 4 and "numbers differ" in repr(tally(folder))
    path.write_bytes(before[:99])
    assert "damaged" in Sitting(folder, "../same").notice
    assert judge(folder, "../same").path.parent == folder / "votes" and path.read_bytes() == before[:99]


def test_votes_that_cannot_be_saved_can_be_downloaded(folder, tmp_path):
    sitting = Sitting(folder, "judge", votes=folder / "key.json" / "votes")
    with pytest.raises(OSError, match="use Download"):
        sitting.vote("equal")
    sitting.save(tmp_path / "copy.json")
    assert len(json.loads((tmp_path / "copy.json").read_text())["votes"]) == 1


def test_repeated_and_partial_files_count_once_and_the_later_answer_wins(folder):
    sitting = Sitting(folder, "judge")
    sitting.vote("equal")
    sitting.save(folder / "z-partial.json")
    sitting.back()
    while sitting.item:
        answer(sitting, 0)
    shutil.copy(sitting.path, folder / "again.json")
    result = tally(folder)
    assert list(result.votes.values()) == [["RA-CNN"]] * 4
    assert len(result.notes) == 1 and "z-partial.json" in result.notes[0] and "later answer" in result.notes[0]
    (folder / "again.json").write_text(sitting.path.read_text().replace('"judge": "judge"', '"judge": "copier"'))
    assert len(tally(folder).judges) == 1 and "different names" in repr(tally(folder))


def test_a_shared_number_and_a_study_handed_in_as_votes_are_reported(folder):
    for name in ("Ann", "Ann Lee"):
        judge(folder, name, number=1)
    (folder / "votes" / "Bo.json").write_bytes((folder / "study.json").read_bytes())
    said = repr(tally(folder))
    assert "Ann and Ann Lee share the number 1" in said and said.count("is the study, not a judge's votes") == 1


def test_one_name_on_two_computers_is_reported(folder):
    judge(folder, "judge")
    judge(folder, "Judge", votes=folder / "other")
    assert len(tally(folder).judges) == 1 and "If these are different people" in repr(tally(folder))


@pytest.mark.parametrize("packed", [False, True])
def test_bad_files_are_named_and_the_rest_are_tallied(folder, tmp_path, packed):
    good, other = (judge(folder, name).path.read_text() for name in ("judge é", "judge b"))
    bad = {
        "cut.json": (good[:150], "cut short"),
        "empty.json": ("", "cut short"),
        "huge.json": (good + " " * 5_000_000, "limit is 5 MB"),
        "foreign.json": (good.replace(read_key(folder).study, "s0"), "another study"),
        "newer.json": (good.replace('"version": 1', '"version": 2'), "newer xilkit"),
        "edited.json": (good.replace('"side": "', '"side": "x'), "not a, b or equal"),
        "late.json": (re.sub(r'"time": [\d.]+', f'"time": {10**400}', good), ".time' should be a finite number"),
        "endless.json": (re.sub(r'"time": [\d.]+', '"time": Infinity', good), ".time' should be a finite number"),
        "nobody.json": (good.replace('"judge":', '"jury":'), "'judge' is missing"),
        "notebook.ipynb": ('{"cells": []}', "not a vote file"),
        "essay.pdf": ("%PDF-1.4", "not text"),
        "broken.zip": ("PK", "not a zip"),
    }
    votes = tmp_path / "in"
    (votes / "__MACOSX").mkdir(parents=True)
    for name, (text, _) in (bad | {"__MACOSX/._a.json": ("\0", ""), ".DS_Store": ("\0", "")}).items():
        (votes / name).write_text(text)
    (votes / "a.json.txt").write_text(good, encoding="utf-16", newline="\r\n")
    with zipfile.ZipFile(votes / "b.zip", "w") as archive:
        archive.writestr("../b.json", other)
    result = tally(folder, shutil.make_archive(votes, "zip", votes) if packed else votes)
    assert result.counts["RA-CNN"] == 4 and len(result.notes) == len(bad)
    for name, (_, cause) in bad.items():
        assert [note for note in result.notes if name in note and cause in note]


def test_a_zip_unpacks_only_up_to_the_limit(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(submissions, "MAX_UNPACKED", 10_000)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("big.json", " " * 20_000)
        archive.write(judge(folder, "judge").path, "good.json")
    result = tally(folder, tmp_path / "all.zip")
    assert len(result.judges) == 1 and "big.json passes the limit" in result.notes[0]


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_results_from_a_spreadsheet(folder, encoding, delimiter):
    rows = [["Results"], [], ["Judge", "ITEM", "Answer"], *crowd_rows(folder, ["juge é", "W2"])]
    rows += [["W3", "q0", "first"], ["W3", rows[-1][1], "maybe"]]
    result = tally(folder, save(folder / "results.csv", rows, encoding, delimiter=delimiter))
    assert result.counts["RA-CNN"] == 4 and [row["judge"] for row in result.judges] == ["juge é", "W2"]
    assert "line 14: not counted, as the item" in result.notes[0] and "'maybe'" in result.notes[1]


@pytest.mark.filterwarnings("error")
def test_the_encoding_of_results_can_be_given_and_spares_vote_files(folder):
    judge(folder, "judge é")
    save(folder / "results.csv", [["judge", "item", "answer"], *crowd_rows(folder, ["żółw"])], "cp1250")
    assert [row["judge"] for row in tally(folder, encoding="cp1250").judges] == ["judge é", "żółw"]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_table_of_a_study_has_a_formula_under_any_separator(tmp_path, delimiter):
    sentences = ("corner;=1+1;", 'said "@home" and x >= 2;+1+1;')
    write_study(tmp_path, NAMES, [Pair(sentences, "a;=2", (), ())], GOLD)
    sitting = Sitting(tmp_path, "me;=1+1;")
    sitting.vote("equal")
    tally(tmp_path).to_csv(tmp_path / "judges.csv")
    export(tmp_path, tmp_path / "items.csv")
    for name in ("judges.csv", "items.csv"):
        lines = (tmp_path / name).read_text(encoding="utf-8-sig").splitlines()
        cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert "1+1" in "".join(cells) and not [cell for cell in cells if cell.startswith(("=", "@", "+", "-"))]
    shown = [html.unescape(row["first_html"]) for row in csv.DictReader(lines)]
    assert f"<p>{sentences[0]} {sentences[1]}</p>" in shown


def test_a_rejection_also_holds_for_an_earlier_download(folder):
    headings = ["WorkerId", "Input.item", "Answer.choice", "AssignmentId", "AssignmentStatus"]
    for name, status in [("early", "Submitted"), ("late", "Rejected")]:
        rows = [[*row, f"A{at}", status if at == 0 else "Approved"] for at, row in enumerate(crowd_rows(folder))]
        save(folder / f"{name}.csv", [headings, *rows])
    assert sorted(map(len, tally(folder).votes.values())) == [1, 2, 2, 2]


def test_markup_stays_text_and_no_cell_is_a_formula(tmp_path):
    hostile = Pair(("=SUM(1)", "<script>alert(1)</script>"), "@<u>", (0,), (1,))
    write_study(tmp_path, ("<b>one</b>", "two"), [hostile], GOLD)
    judge(tmp_path, "=HYPERLINK(1)<script>", gold=1)
    assert cli.main(["study", "export", str(tmp_path), str(tmp_path / "crowd.csv")]) == 0
    assert cli.main(["study", "tally", str(tmp_path), "--csv", str(tmp_path / "judges.csv")]) == 0
    result = tally(tmp_path)
    assert "<script" not in result._repr_html_() and "<b>" not in result._repr_html_() and not result.notes
    for name in ("crowd.csv", "judges.csv"):
        for row in csv.DictReader((tmp_path / name).read_text(encoding="utf-8-sig").splitlines()):
            assert not [cell for cell in row.values() if cell.startswith(("=", "@"))]
            assert not [cell for column, cell in row.items() if "html" in column and "<script" in cell]


def test_simulated_judges_are_always_labelled(folder, tmp_path):
    simulate(folder, 9)
    simulate(folder, prefer=(0, 1, 0), careless=1)
    result = tally(folder)
    result.to_csv(tmp_path / "judges.csv")
    assert result.counts["AT-CNN"] == 4 and list(result.dropped) == ["simulated 4"] and len(result.judges) == 4
    for text in (result.title, repr(result), result._repr_html_(), (tmp_path / "judges.csv").read_text()):
        assert "SIMULATED" in text
    simulate(folder, score=lambda pair: (0 in pair.first, 0 in pair.second))
    judge(folder, "simulated 1")
    assert tally(folder).counts["RA-CNN"] == 4 and "mixed: 3 of 4 are simulated" in repr(tally(folder))


def test_the_widget_ignores_a_repeated_message_and_shows_no_text_when_static(folder):
    widget = Judge(folder / "study.json")
    widget._receive({"command": "begin", "arguments": [" "], "item": None})
    assert "Give your name" in widget._view["notice"]
    widget.begin("judge")
    message = {"command": "vote", "arguments": ["first"], "item": widget._view["item"]}
    widget._receive(message)
    widget._receive(message)
    assert widget._view["answered"] == 1 and "CNN" not in str(widget._view)
    assert widget._view["sentences"][0] not in str(widget._repr_mimebundle_())


def test_the_sample_of_each_format_opens(tmp_path):
    assert len(Sitting(SAMPLES / "study-v1.json", "judge", votes=tmp_path).order) == 4
    result = tally(SAMPLES / "key-v1.json", [SAMPLES / "votes-v1.json", SAMPLES / "crowd-results.csv"])
    assert result.counts == {"RA-CNN": 1, "AT-CNN": 1, "equal": 1} and "SIMULATED" in result.title
    assert {each.VERSION for each in (formats.Study, formats.Key, formats.Ballot)} == {1}, (
        "Add a sample of the new version."
    )


@pytest.mark.parametrize(("name", "read"), [("study", read_study), ("key", read_key), ("votes", formats.read_ballot)])
def test_each_format_is_written_as_its_sample_was(name, read):
    sample = SAMPLES / f"{name}-v1.json"
    assert read(sample).encode() == sample.read_bytes()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("study", {"shares": [["q0"]]}, "its shares and its items do not match"),
        ("study", {"items": {"q": {"label": "", "sentences": [], "a": [0], "b": []}}, "shares": [["q"]]}, "highlights"),
        ("study", {"items": {"q": 5}}, "'items.q' should be a dictionary"),
        ("key", {"items": {}}, "'items' should have at least 1 item"),
        ("key", {"version": 10**400}, "'version' should be a finite number"),
    ],
)
def test_a_damaged_study_or_key_is_named_with_the_cause(folder, name, change, cause):
    path = folder / f"{name}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=f"{name}.json is damaged: .*{cause}.*Get another copy"):
        simulate(folder)


def test_half_a_unicode_character_does_not_make_a_file_unreadable(tmp_path):
    write_study(tmp_path, NAMES, [Pair(("odd \ud83d .", "it ends ."), "positive", (0,), (1,))], [])
    path = judge(tmp_path, "judge").path
    path.write_text(path.read_text().replace('"judge": "judge', '"judge": "judge\\ud83d'))
    assert [row["judge"] for row in tally(tmp_path).judges] == ["judge"]


def test_the_command_needs_neither_pytorch_nor_widgets(folder):
    code = "import sys, xilkit.cli as cli; print(cli.main(sys.argv[1:]), {'torch', 'ipywidgets'} & set(sys.modules))"
    text = subprocess.run([sys.executable, "-c", code, "study", "tally", folder], capture_output=True, text=True).stdout
    assert "No votes were found" in text and text.endswith("1 set()\n")
