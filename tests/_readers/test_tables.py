import csv
import subprocess
import sys
import warnings
import zipfile

import openpyxl
import pandas as pd
import pytest
from PIL import Image

from xilkit._readers import isic_files, text_tables, workbooks
from xilkit._readers.tables import read_table, write_table
from xilkit._readers.text_files import read_text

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
        CLEAN + "Total,2\n",
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        f"```csv\n{CLEAN}```\n",
        "sep=|\n" + CLEAN.replace(",", "|"),
        'Label\n"My pictures, 2024"\n,,\n' + CLEAN.replace("\n", ",,\n\n,,\n"),
        CLEAN.replace("file_name,label", " File-Name , LABEL").replace(",Größe", ', "Größe"').strip(),
        ",id,File Name,label\n0,7,a.jpg,crème brûlée\n1,8,b.jpg,Größe\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*which is a guess")
def test_a_table_reads_the_same_however_it_was_saved(text, encoding, saved):
    given = encoding if encoding == "cp1252" else None  # three words are too few for a sure guess
    assert read_table(saved(text, encoding), COLUMNS, {"split": ["split"]}, encoding=given) == ROWS


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "“naïve” – ação, €5"),
        ("cp1250", "kočka běží přes náměstí"),
        ("cp1254", "köpek dışarıda koşuyor değil mi"),
        ("cp1251", "собака бежит по улице"),
        ("cp932", "猫と犬の写真です"),
    ],
)
def test_code_pages_are_told_apart_among_many_file_names(encoding, words, saved):
    text = "".join(f"img{row}.jpg;{words}\n" for row in range(500))
    with pytest.warns(UserWarning, match="t.csv was read as .*encoding="):
        assert read_text(saved(text, encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("words", ["maçã", "猫", "חתול", "Ünï ÀÉ", "★☆☆ 😀", "# coding: cp1251 é"])
def test_unicode_is_never_taken_for_a_code_page(encoding, words, saved):
    text = "".join(f"img{row}.jpg,{words}\n" for row in range(300))
    with warnings.catch_warnings(action="error"):
        assert read_text(saved(text, encoding)) == text


def test_a_given_encoding_is_not_guessed(saved):
    path = saved("id,label\n1,kočka\n", "cp1250")
    with warnings.catch_warnings(action="error"):
        assert read_table(path, COLUMNS, encoding="cp1250") == [{"file": "1", "label": "kočka"}]
    for wrong in ("utf-8", "czech"):
        with pytest.raises(ValueError, match=f"t.csv.*{wrong}.*encoding="):
            read_table(path, COLUMNS, encoding=wrong)


def test_one_stray_byte_in_utf_8_is_not_passed_over_in_silence(saved):
    path = saved("id,label\n1,café\n2,thé\n".encode() + b"3,na\xefve\n")
    with pytest.warns(UserWarning, match=r"t\.csv was read as .*, which is a guess"):
        read_table(path, COLUMNS)
    with pytest.raises(ValueError, match=r"t\.csv.*0xef"):
        read_table(path, COLUMNS, encoding="utf-8")


def test_a_dataframe_reads_like_its_file():
    frame = pd.DataFrame({"ID": ["a.jpg", None], "Label": pd.Categorical(["NA", None]), "other": [[1], 2.5]})
    assert read_table(frame, COLUMNS) == [{"file": "a.jpg", "label": "NA"}, {"file": "", "label": ""}]
    assert read_table(frame.set_index("ID"), COLUMNS) == read_table(frame, COLUMNS)


@pytest.mark.parametrize("headings", [("id", "label"), ("label", "id")])
def test_bare_quotes_in_a_tsv_file_join_no_rows(headings, saved):
    def texts_read(*texts):
        rows = [{"id": text, "label": "a"} for text in texts]
        lines = ["\t".join(headings), *("\t".join(row[name] for name in headings) for row in rows)]
        return [row["file"] for row in read_table(saved("\n".join(lines) + "\n"), COLUMNS)]

    texts = ["plain", '"Never again', "plain too", 'only 13"']
    with warnings.catch_warnings(action="error"):
        assert texts_read(*texts) == texts
        assert texts_read(*texts[:3]) == texts[:3]
        assert texts_read('"Wow" he said', '"a ""b"""') == ['"Wow" he said', 'a "b"']
        assert texts_read('"two\nlines"', "one") == ["two\nlines", "one"]


def test_a_quote_that_may_join_uneven_rows_of_a_tsv_file_is_named(saved):
    with pytest.warns(UserWarning, match="t.csv, line 2 opens a quote.*Are they several"):
        read_table(saved('id\tlabel\tnote\n"Never\tb\nonly 13"\tb\n'), COLUMNS)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_reads_like_a_csv_file_whatever_its_name(tmp_path):
    labels = [["My pictures"], [], [None, "ID", "Label"], [None, 7, " Größe"], [], [None, "007", 2.0], [None, "x"]]
    rows = read_table(workbook(tmp_path / "member", labels=labels), COLUMNS)
    assert [(row.line, row["file"], row["label"]) for row in rows] == [(4, "7", "Größe"), (6, "007", "2"), (7, "x", "")]
    with pytest.warns(UserWarning, match="only 'labels' was read"):
        assert read_table(workbook(tmp_path / "t.xlsx", notes=[["Read me"]], labels=labels), COLUMNS) == rows
    with pytest.raises(ValueError, match=r"t\.xlsx, line 1 has no label column"):
        read_table(workbook(tmp_path / "t.xlsx", labels=[["id", "kind"]]), COLUMNS)


def test_the_diagnoses_of_lesions_may_be_in_a_workbook(tmp_path):
    for name in ("ISIC_1", "ISIC_2"):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.jpg")
    workbook(tmp_path / "truth.xlsx", truth=[["image", "MEL", "NV"], ["ISIC_1", 1, 0], ["ISIC_2", False, True]])
    assert [lesion.malignant for lesion in isic_files.read(tmp_path)] == [True, False]


def test_a_huge_or_foreign_workbook_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(ValueError, match=r"t\.ods.*Save it as CSV"):
        read_table(tmp_path / "t.ods", COLUMNS)
    path = workbook(tmp_path / "t.xlsx", labels=[["id", "label"], {"XFD": "far away"}])
    for limit, cause in [("MAX_CELLS", "limit of 10,000 cells"), ("MAX_BYTES", r"unpacks .* limit of 0\.01 MB")]:
        monkeypatch.setattr(workbooks, limit, 10_000)
        with pytest.raises(ValueError, match=rf"t\.xlsx.*{cause}"):
            read_table(path, COLUMNS)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("<row>" + "<c/>" * 1_000_000 + "</row>", "100 times its size"),
        ('<row r="4000000000"><c><v>1</v></c></row>', "1,048,576 rows"),
        ('<row r="1"><c r="A1"><v>1', "Save it as CSV"),
    ],
    ids=["bomb", "far row", "cut short"],
)
def test_a_small_workbook_that_would_fill_the_memory_is_refused(rows, cause, tmp_path):
    with (
        zipfile.ZipFile(workbook(tmp_path / "good.xlsx")) as good,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"<sheetData>", f"<sheetData>{rows}".encode()))
    with pytest.raises(ValueError, match=rf"t\.xlsx.*{cause}"):
        read_table(tmp_path / "t.xlsx", COLUMNS)


def test_long_cells_keep_their_lines(saved):
    review = 'A "fine", long; film.\n' * 10_000 + "End"
    quoted = review.replace('"', '""')
    rows = read_table(saved(f'Title\nid,label\n1,"{quoted}"\n\n2\n'), COLUMNS)
    assert rows == [{"file": "1", "label": review}, {"file": "2", "label": ""}]
    assert [row.line for row in rows] == [3, 10_005]
    assert csv.field_size_limit() < len(review), "the user's own limit is back"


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
        (b"\xd0\xcf\x11\xe0\xa1", "as .xlsx"),
        (bytes(range(256)), "binary"),
        (bytes(256), "binary"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*which is a guess")
def test_a_doubtful_table_is_refused_with_its_name_and_line(content, message, saved):
    with pytest.raises(ValueError, match=f"t.csv.*{message}"):
        read_table(saved(content), COLUMNS)


def test_json_lines_as_they_are_pasted_or_converted(saved):
    record = '{"text": "It gets 1 star. Dull.", "label": "bad", "rationales": %s}'
    assert text_tables.read(saved(f"```json\n{record % '[1.0]'}\n```\n"))[0][0].rationales == {1}
    with pytest.raises(ValueError, match=r"line 1 .* passages or sentence numbers"):
        text_tables.read(saved(record % '["1"]'))


def test_a_huge_file_is_refused(saved):
    with pytest.raises(ValueError, match=r"limit is 0\.001 MB"):
        read_text(saved("a" * 2000), limit=1000)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", [{"name": "=SUM(1)", "score": -1.5}, {"name": "-é", "@note": "a,b"}])
    expected = "\ufeffname,score,'@note\r\n'=SUM(1),-1.5,\r\n'-é,,\"a,b\"\r\n"
    assert (tmp_path / "t.csv").read_bytes().decode() == expected


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_formula_appears_where_a_spreadsheet_splits_at_another_delimiter(delimiter, tmp_path):
    notes = ["the corner;=1+1;", "a\t@SUM(1)", "a\n+SUM(1)", "a;-SUM(1)", "a;+1+1;", "fine ;-) really; - yes"]
    write_table(tmp_path / "t.csv", [{"student": "s1", "notes": note} for note in notes])
    text = read_text(tmp_path / "t.csv")
    cells = [cell for row in csv.reader(text.splitlines(), delimiter=delimiter) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+", "-SUM"))] and notes[-1] in text


def test_tables_do_not_need_pytorch():
    code = "import sys, xilkit._readers.tables; assert not {'torch', 'pandas', 'openpyxl'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
