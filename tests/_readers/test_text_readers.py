import csv
import gzip
import io
import json
import pickle
import re
import tarfile
import threading
import time
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from downloads import follow_by_hand
from hypothesis import given, strategies as st

from xilkit._readers import archives, eraser, text_tables, word_vectors, zaidan
from xilkit._readers.labels import classes_of
from xilkit._readers.sentences import Text, split_marked, split_sentences, without_tags
from xilkit._util.words import words_of
from xilkit.datasets import from_texts

pytestmark = pytest.mark.filterwarnings("ignore:.*was read as cp1252")


def texts_in(*arguments, **options):
    return text_tables.read(*arguments, **options)[0]


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize(
    "joined",
    [
        "Dr. Okafor paid $3.50 for it.|Was it worth that?|No!",
        'She said "Go home."|He went.|"Why?" he asked.',
        "It ended (at last.)|“Never again.”|We left.",
        "J. K. Lund lives in the U.S. now, e.g. in Ohio.|So do I.|See no. 5 or a.org today.",
        "Soup, bread, etc. were free.|Tea, cake, etc.|Nothing else.",
        "Well... maybe not...|Fine.|it was dull.|really dull",
        "mr . bell rates it 7 . 5 out of 10 .|slow . . . but fine ( ! ) to me .|why ?",
        'he shouts , " stop it . "|" the kettle " is next .|( it boils . )|( really ! ) .|done',
        "1. Buy a ticket.|2. Sit down. :-)",
        "A <b>bold</b> film.|<script>x</script> stays.",
    ],
)
def test_sentences(joined):
    assert split_sentences(joined.replace("|", " ")) == tuple(joined.split("|"))


def test_line_breaks_end_sentences_unless_they_only_wrap():
    assert split_sentences("") == split_sentences(" \n<br />") == ()
    assert split_sentences("My title\r\nGood fun<br /><br />Too long<BR>- cheap\n- loud") == (
        ("My title", "Good fun", "Too long", "- cheap", "- loud")
    )
    wrapped = "The second half of the film moves to a small town in\nNorway, where nothing happens at\nall. Pity."
    assert split_sentences(wrapped) == (" ".join(wrapped.split())[:-6], "Pity.")
    assert split_sentences("great cast\nweak plot") == ("great cast", "weak plot")
    assert split_sentences("很好。不贵！") == ("很好。", "不贵！")


@pytest.mark.parametrize("piece", [".", ". ", "a", "a. ", " ", "\n", "a\n", '. " ', "<br", ") ", "x! "])
def test_splitting_takes_linear_time(piece):
    start = time.process_time()
    split_sentences("a." + piece * 20_000 + "b")
    assert time.process_time() - start < 1


@given(
    st.lists(st.sampled_from(["Dr", "a", "Go", "3", ".", "!", " ", "\n", '"', ")", "<br />"]), max_size=30), st.data()
)
def test_marks_move_no_boundary_and_no_word_is_lost(pieces, data):
    first, last = sorted(data.draw(st.integers(0, len(pieces))) for _ in range(2))
    tagged = "".join([*pieces[:first], "<R>", *pieces[first:last], "</R>", *pieces[last:]])
    sentences, marked = split_marked(*without_tags(tagged, "text"))
    assert sentences == split_sentences("".join(pieces)) and all(sentences)
    assert "".join("".join(sentences).split()) == "".join("".join(pieces).replace("<br />", "").split())
    assert marked <= set(range(len(sentences)))


def test_one_marked_word_makes_a_rationale():
    assert split_marked(*without_tags("a cat <R> sat . it </R> ran . we hid <R> . oh no </R> .", ""))[1] == {0, 1, 3}


def test_words():
    assert (
        words_of("Don't STOP, 'kids'!")
        == words_of("Don’t STOP, ‘kids’!")
        == ["don't", "stop", ",", "'", "kids", "'", "!"]
    )
    assert words_of("Cafe\u0301 Фильм हिन्दी 很好") == ["café", "фильм", "हिन्दी", "很", "好"]


REVIEWS = {
    "wrap/withRats_pos/posR_012.txt": "it rains . <POS> the goat shines . so </POS> does > the \x12 barn . bye .\n",
    "wrap/withRats_pos/pos_900.txt": "a fine goat .\n",
    "wrap/withRats_neg/negR_300.txt": "the barn is <NEG> dull </NEG> . bye .\n",
    "wrap/noRats_neg/neg_300.txt": "the barn is dull . bye .\n",
    "__MACOSX/wrap/withRats_neg/negR_300.txt": "junk",
}
TEXTS = [
    Text("neg_300", ("the barn is dull .", "bye ."), "negative", frozenset({0}), "3"),
    Text(
        "pos_012",
        ("it rains .", "the goat shines .", "so does > the \x12 barn .", "bye ."),
        "positive",
        frozenset({1, 2}),
        "0",
    ),
    Text("pos_900", ("a fine goat .",), "positive", None, "9"),
]


def zipped(name, files):
    with zipfile.ZipFile(written(name, b""), "w", zipfile.ZIP_DEFLATED) as archive:
        for file, content in files.items():
            archive.writestr(file, content)
    return name


def test_zaidan_zip_and_folder():
    for file, content in REVIEWS.items():
        written(f"unpacked/{file}", content)
    assert zaidan.read(zipped("r.zip", REVIEWS)) == zaidan.read("unpacked") == TEXTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [("<POS> a", "never closed"), ("a </POS>", "without a <POS>"), ("<POS> a <POS> b </POS> </POS>", "inside")],
)
def test_zaidan_bad_tags(text, cause):
    with pytest.raises(ValueError, match=f"review pos_001 .*{cause}"):
        zaidan.read(zipped("r.zip", {"posR_001.txt": text}))


def test_zaidan_bad_archives(monkeypatch):
    whole = Path(zipped("r.zip", REVIEWS)).read_bytes()
    for path, cause in [
        (written("cut.zip", whole[:200]), "cut short"),
        (zipped("other.zip", {"a.txt": ""}), "no reviews"),
        (zipped("two.zip", {"a/posR_001.txt": "", "b/pos_001.txt": ""}), "twice"),
    ]:
        with pytest.raises(ValueError, match=f"{path} .*{cause}"):
            zaidan.read(path)
    zipped("r.zip", REVIEWS | {"long.txt": "a" * 10_000})
    for module, limit, value in ((archives, "MAX_FILES", 3), (zaidan, "MAX_BYTES", 5000)):
        with monkeypatch.context() as patch, pytest.raises(ValueError, match="unpacks to more than the limit"):
            patch.setattr(module, limit, value)
            zaidan.read("r.zip")


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """The file that a local server gives out in the publisher's place."""
    path = Path(zipped(tmp_path / f"site/{zaidan.NAME}.zip", REVIEWS))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.delenv("XILKIT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(zaidan, "URLS", [f"http://127.0.0.1:{server.server_port}/{path.name}"])
    for name, value in {"REVIEWS": 3, "SPANS": 2}.items():
        monkeypatch.setattr(zaidan, name, value)
    yield path
    server.shutdown()
    server.server_close()


def test_zaidan_downloads_once_whatever_the_spacing(publisher):
    zipped(publisher, {file: text.replace(" . ", " .\r\n") for file, text in REVIEWS.items()})
    assert zaidan.read() == TEXTS
    publisher.unlink()
    assert zaidan.read() == TEXTS


def test_zaidan_keeps_no_wrong_download(publisher):
    for files, cause in [
        ({file: re.sub("</?(POS|NEG)>", "", text) for file, text in REVIEWS.items()}, "no rationales"),
        (REVIEWS | {"posR_777.txt": "one more ."}, "4 reviews, not 3"),
    ]:
        zipped(publisher, files)
        with pytest.raises(ConnectionError, match=cause):
            zaidan.read()
        assert not list(Path("cache").iterdir())


def test_zaidan_only_warns_of_what_was_counted_in_a_third_partys_copy(publisher):
    zipped(publisher, {file: text.replace("<NEG> dull </NEG>", "dull") for file, text in REVIEWS.items()})
    with pytest.warns(UserWarning, match="1 rationales, not 2"):
        assert len(zaidan.read()) == 3


def test_zaidan_says_how_to_do_it_by_hand(publisher):
    publisher.unlink()
    with pytest.raises(ConnectionError, match="404") as failure:
        zaidan.read()
    follow_by_hand(failure.value, Path(zipped(f"browser/{publisher.name}", REVIEWS)).parent)
    assert zaidan.read() == TEXTS


def test_the_publishers_layout_gives_the_same_reviews(real_data, monkeypatch, recwarn):
    files = {}
    for name, text in zaidan._published().items():
        polarity, number = name.split("_")
        files[f"{zaidan.NAME}/noRats_{polarity}/{name}.txt"] = re.sub(r"</?(POS|NEG)> ?", "", text)
        if int(number) < 900:
            files[f"{zaidan.NAME}/withRats_{polarity}/{polarity}R_{number}.txt"] = text
    ours = zaidan.read()
    zipped(f"theirs/{zaidan.NAME}.zip", files)
    monkeypatch.setenv("XILKIT_DATA", "theirs")
    assert zaidan.read() == ours and not recwarn
    with pytest.warns(UserWarning, match="the test set is empty"):
        zaidan.read(zipped("part.zip", {"withRats_pos/posR_000.txt": "fine ."}))


def test_zaidan_prefers_the_data_folder(publisher, monkeypatch):
    publisher.unlink()
    for file, content in REVIEWS.items():
        written(f"data/{zaidan.NAME}/{file}", content)
    monkeypatch.setenv("XILKIT_DATA", "data")
    assert zaidan.read() == TEXTS


def test_real_reviews(real_data, monkeypatch):
    monkeypatch.setattr(zaidan, "URLS", [])
    texts = {text.name: text for text in zaidan.read()}
    assert len(texts) == 2000 and sum(text.label == "positive" for text in texts.values()) == 1000
    assert all((text.rationales is None) == (text.part == "9") for text in texts.values())
    assert 31 < np.mean([len(text.sentences) for text in texts.values()]) < 36
    assert 7.5 < np.mean([len(text.rationales) for text in texts.values() if text.part != "9"]) < 8.5
    assert texts["pos_161"].rationales == frozenset() and len(texts["neg_506"].sentences) == 1
    for name, tagged in zaidan._published().items():
        assert split_sentences(re.sub(r"</?(POS|NEG)> ?", "", tagged)) == texts[name].sentences


def record(*spans, **changes):
    evidences = [[{"docid": "a.txt", "start_token": start, "end_token": end}] for start, end in spans]
    return json.dumps(
        {"annotation_id": "a.txt", "classification": "NEG", "docids": None, "evidences": evidences} | changes
    )


def benchmark(*train):
    written("set/movies/docs/a.txt", "the owl sleeps .\r\n\r\nit \xa0 snores .\nwe leave .\n")
    written("set/movies/train.jsonl", "\n".join(train))
    written("set/movies/test.jsonl", record(annotation_id="b", classification="Mixed", docids=["a.txt"]))
    with tarfile.open("set.tar.gz", "w:gz") as archive:
        archive.add("set", "./set")
    return "set", "set.tar.gz"


def test_eraser_folder_and_archive():
    by_sentence = {"start_token": -1, "end_token": -1, "start_sentence": 2, "end_sentence": 3}
    sentences = ("the owl sleeps .", "it \xa0 snores .", "we leave .")
    for path in benchmark(record((4, 8)), record((3, 5), (11, 11)), record(evidences=[[by_sentence]])):
        assert eraser.read(path) == [
            *(Text("a.txt", sentences, "negative", frozenset(marked), "train") for marked in ({1}, {0, 1}, {2})),
            Text("b", sentences, "Mixed", None, "test"),
        ]


def test_eraser_with_its_documents_in_one_file():
    folder, _ = benchmark(record((4, 8)))
    expected, document = eraser.read(folder), Path("set/movies/docs/a.txt")
    written("set/movies/docs.jsonl", json.dumps({"docid": "a.txt", "document": document.read_text("utf-8")}))
    document.unlink()
    assert eraser.read(folder) == expected
    written("set/movies/docs.jsonl", '{"docid": "a.txt"}')
    with pytest.raises(ValueError, match=r"docs\.jsonl, line 1 needs"):
        eraser.read(folder)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (record((9, 12)), "has 11 tokens"),
        (record((-1, 2)), "start_token -1"),
        (record(docids=["a.txt", "b.txt"]), "several documents"),
        (record(annotation_id="b.txt"), "not in the folder docs"),
        (record(docids=["../test.jsonl"]), "not in the folder docs"),
        (record(classification=None), "no label"),
        (record(evidences=[["owl"]]), "lists of objects"),
        (record()[:-9], "not valid JSON"),
    ],
)
def test_eraser_bad_records(line, cause):
    for path in benchmark(record(), line):
        with pytest.raises(ValueError, match=f"train.jsonl, line 2 .*{cause}"):
            eraser.read(path)


def test_eraser_bad_archives(monkeypatch):
    paths = benchmark(record())
    with pytest.raises(ValueError, match="cut short"):
        eraser.read(written("cut.tar.gz", Path(paths[1]).read_bytes()[:-20]))
    with pytest.raises(ValueError, match="has no train"):
        eraser.read("set/movies/docs")
    for module, limit, value in ((archives, "MAX_FILES", 2), (eraser, "MAX_BYTES", 5000)):
        with monkeypatch.context() as patch, pytest.raises(ValueError, match="unpacks to more than the limit"):
            patch.setattr(module, limit, value)
            eraser.read(paths[1])


PROSE = "The café isn’t bad. Badminton is on. We left\nearly."
SENTENCES = ("The café isn’t bad.", "Badminton is on.", "We left early.")


def table(rows, name="t.csv", encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return written(name, text.getvalue().encode(encoding))


def in_every_format(records):
    cells = [[json.dumps(value) if isinstance(value, list) else value for value in r.values()] for r in records]
    return [
        table([records[0], *cells]),
        table([records[0], *cells], "t.tsv", "utf-16", delimiter="\t"),
        table([["My reviews"], [], [key.upper() for key in records[0]], *cells, []], "x.csv", "cp1252", delimiter=";"),
        written("t.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, records))),
        written("t.json", json.dumps(records, indent=2)),
    ]


@pytest.mark.parametrize(
    ("rationales", "marked"),
    [
        (None, None),
        ([], set()),
        ([0, 2], {0, 2}),
        ("bad", {0}),
        (["CAFÉ  isn't", "left early"], {0, 2}),
        ("is on. we", {1, 2}),
        ("“badminton” | early |", {1, 2}),
        ("the café\nearly", {0, 2}),
        ("['is on']", {1}),
    ],
)
def test_tables_in_every_format(rationales, marked):
    for path in in_every_format([{"id": 7, "review": PROSE, "class": "ok", "evidence": rationales, "split": "Dev"}]):
        assert texts_in(path) == [Text("7", SENTENCES, "ok", marked, "val")]


def test_table_labels_tags_and_empty_texts():
    labels = [3, 3.0, " 3", "Good", "GOOD", "Good"]
    texts = [PROSE.replace("on.", "<r>on</r>."), "", *["Hi."] * 4]
    for path in in_every_format([{"a": text, "b": label} for text, label in zip(texts, labels, strict=True)]):
        found = texts_in(path, ("a", "b"))
        assert found[:2] == [Text("text_0", SENTENCES, "3", frozenset({1})), Text("text_1", (), "3.0")]
        assert classes_of([text.label for text in found], path) == (("3", "Good"), [0, 0, 0, 1, 1, 1])
        with pytest.raises(ValueError, match="no text"):
            texts_in(path)
        with pytest.raises(ValueError, match="why"):
            texts_in(path, ("a", "b", "why"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rationales": "superb"}, "'superb', which is not in its text"),
        ({"rationales": [1]}, "names sentence 1"),
        ({"rationales": "0, 1"}, "Write sentence numbers"),
        ({"rationales": [[0, 3]]}, "must list passages"),
        ({"text": "<R>Hi."}, "never closed"),
        ({"text": "<POS>Hi.</NEG>"}, "without a <NEG>"),
        ({"label": None}, "no label"),
        ({"label": "#N/A"}, "no label"),
        ({"split": "later"}, "split 'later'"),
        ({"id": "a"}, "repeats the id"),
    ],
)
def test_bad_rows(change, cause):
    good = {"id": "a", "text": "Hi.", "label": "ok", "rationales": None, "split": None}
    for path, line in zip(in_every_format([good, good | {"id": "b"} | change]), (3, 3, 5, 3, 9), strict=True):
        with pytest.raises(ValueError, match=f"{path}, line {line} .*{cause}"):
            texts_in(path)


def test_from_texts_takes_a_workbook_or_an_encoding():
    rows = [["text", "label"], *([f"Remark {row}.", ("kočka", "pes")[row % 2]] for row in range(10))]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("t.xlsx")
    tasks = from_texts("t.xlsx"), from_texts(table(rows, encoding="cp1250"), encoding="cp1250")
    assert tasks[0].classes == tasks[1].classes == ("kočka", "pes") and tasks[0].fingerprint == tasks[1].fingerprint


def test_json_keys_that_differ_only_in_spelling():
    path = written("t.jsonl", '{"_id": {"$oid": "5f"}, "id": "a", "text": "Hi.", "label": "ok"}')
    assert texts_in(path) == [Text("a", ("Hi.",), "ok")]


@pytest.mark.parametrize("line", ['{"text": "Hi', '{"text": "Hi", "label": 1', "[1]", "[" * 10_000])
def test_damaged_json(line):
    good = '{"text": "Hi.", "label": 1}'
    with pytest.raises(ValueError, match=r"t\.jsonl, line 2 .*JSON"):
        texts_in(written("t.jsonl", f"{good}\n{line}\n{good}\n"))


VECTORS = {"Owl": [1, 2], "owl": [3, 4.5], "CAFÉ": [-5, 6], "Café": [7, 8], "10": [9, 0]}
GLOVE = "".join(f"{word} {a} {b}\n" for word, (a, b) in VECTORS.items()).encode()


def binary(end=b""):
    return b"5 2\n" + b"".join(f"{w} ".encode() + np.array(v, "<f4").tobytes() + end for w, v in VECTORS.items())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        GLOVE.replace(b" ", b"\t").strip(),
        b"\xef\xbb\xbf5 2\r\n" + GLOVE.replace(b"\n", b" \r\n") + b"\r\n",
        binary(),
        binary(b"\n"),
    ],
)
def test_word_vectors(content, pack):
    vectors, found = word_vectors.read(written("v", pack(content)), ["owl", "yak", "café", "Owl", "10", "owl"])
    assert vectors.dtype == np.float32 and found.tolist() == [True, False, True, True, True, True]
    assert vectors.tolist() == [[3, 4.5], [0, 0], [-5, 6], [1, 2], [9, 0], [3, 4.5]]


def test_words_with_spaces():
    vectors, _ = word_vectors.read(written("v", ". . . 1 2\nat a@b.org 3 4\nat 5 6\n"), [". . .", "at"])
    assert vectors.tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GLOVE + b"yak 1", "line 6 has 1 numbers"),
        (GLOVE + b"yak 1 2 3\n", "line 6 has 3 numbers"),
        (b"5 3\n" + GLOVE, "line 2 has 2 numbers"),
        (b"6 2\n" + GLOVE, "first line says 6"),
        (b"a 1 2\nowl 1 x\n", "could not convert.*x"),
        (b"owl 1 nan\n", "NaN"),
        (b"1 99999999\n", "limit"),
        (binary()[:-3], "cut short"),
        (gzip.compress(GLOVE, mtime=0)[:-12], "cut short"),
        (pickle.dumps(VECTORS), "pickle"),
        (b"", "not a GloVe"),
    ],
)
def test_bad_word_vectors(content, cause):
    with pytest.raises(ValueError, match=f"v.kv.*{cause}"):
        word_vectors.read(written("v.kv", content), ["owl"])
