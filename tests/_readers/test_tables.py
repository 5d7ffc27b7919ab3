import csv
import subprocess
import sys

import pytest

from xilkit._readers.tables import read_table, read_text, write_table

COLUMNS = {"file": ["file name", "id"], "label": ["label"]}
CLEAN = "file_name,label\na.jpg,crème brûlée\nb.jpg,Größe\n"
ROWS = [{"file": "a.jpg", "label": "crème brûlée"}, {"file": "b.jpg", "label": "Größe"}]


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=|\n" + CLEAN.replace(",", "|"),
        'Label\n"My pictures, 2024"\n,,\n' + CLEAN.replace("\n", ",,\n\n,,\n"),
        CLEAN.replace("file_name,label", " File-Name , LABEL").replace(",Größe", ', "Größe"').strip(),
        ",id,File Name,label\n0,7,a.jpg,crème brûlée\n1,8,b.jpg,Größe\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, encoding, saved):
    assert read_table(saved(text, encoding), COLUMNS, {"split": ["split"]}) == ROWS


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1252", "“naïve” – ação, €5"), ("cp1251", "собака бежит по улице"), ("cp932", "猫と犬の写真です")],
)
@pytest.mark.filterwarnings("ignore:.*was read as cp(1251|932)")
def test_code_pages_are_told_apart_among_many_file_names(encoding, words, saved):
    text = "".join(f"img{row}.jpg;{words}\n" for row in range(500))
    assert read_text(saved(text, encoding)) == text


def test_long_cells_keep_their_lines_and_the_limit_is_put_back(saved):
    limit, review = csv.field_size_limit(), 'A "fine", long; film.\n' * 10_000 + "End"
    quoted = review.replace('"', '""')
    rows = read_table(saved(f'Title\nid,label\n1,"{quoted}"\n\n2\n'), COLUMNS)
    assert rows == [{"file": "1", "label": review}, {"file": "2", "label": ""}]
    assert [row.line for row in rows] == [3, 10_005] and csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,label\n1,a\n2,"b\n3,c\n', "line 3 opens a quote"),
        ('id,label\n1,"a\n2,"b"\n', "line 2 opens a quote"),
        ("id,label,\n1,a,b\n", "line 2 has 3 cells under 2 headings"),
        ("id,label,Label\n1,a,b\n", "line 1 has the heading 'label' more than once"),
        ("Birds\nid;species\n1;a\n", "line 2 has no label column.*'id', 'species'"),
        ("", "file is empty"),
        (b"PK\x03\x04\x14\x00", r"workbook \(.xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1", r"workbook \(.xls\)"),
        (bytes(range(256)), "binary"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_name_and_line(content, message, saved):
    with pytest.raises(ValueError, match=f"t.csv.*{message}"):
        read_table(saved(content), COLUMNS)


def test_a_huge_file_is_refused(saved):
    with pytest.raises(ValueError, match=r"limit is 0\.001 MB"):
        read_text(saved("a" * 2000), limit=1000)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", [{"name": "=SUM(1)", "score": -1.5}, {"name": "-é", "@note": "a,b"}])
    expected = "\ufeffname,score,'@note\r\n'=SUM(1),-1.5,\r\n'-é,,\"a,b\"\r\n"
    assert (tmp_path / "t.csv").read_bytes().decode() == expected


def test_tables_do_not_need_pytorch():
    subprocess.run([sys.executable, "-c", "import sys, xilkit.tables; assert 'torch' not in sys.modules"], check=True)
