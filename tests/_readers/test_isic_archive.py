import csv
import http.server
import io
import json
import shlex
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from PIL import Image

from xilkit._readers import isic_archive, isic_files

FOLDER = Path("cache/isic")


def jpeg(size=(256, 192)):
    content = io.BytesIO()
    Image.new("RGB", size, "salmon").save(content, "JPEG")
    return content.getvalue()


class Archive(http.server.BaseHTTPRequestHandler):
    """Four made-up images for each collection and diagnosis, two to a page."""

    def do_GET(self):
        address = urlsplit(self.path)
        asked, server = dict(parse_qsl(address.query)), self.server
        server.asked.append(address.path)
        if server.faults.get(address.path):
            self.answer(*server.faults[address.path].pop(0))
        elif address.path == "/api/images/search/":
            self.answer(200, json.dumps(self.page(asked)).encode())
        else:
            self.answer(200 if asked["signature"] == server.signature else 403, jpeg())

    def page(self, asked):
        start, malignant = int(asked.get("cursor", 0)), "diagnosis_1:Malignant" in asked["query"]
        ids = [f"ISIC_9{asked['collections']}{malignant:d}{number:02}" for number in (start, start + 1)]
        following = f"{self.server.url}/api/images/search/?{urlencode(asked | {'cursor': 2})}"
        results = [self.result(isic_id, malignant) | self.server.changes for isic_id in ids]
        return {"results": results, "next": following if start == 0 or self.server.endless else None}

    def result(self, isic_id, malignant):
        clinical = {"diagnosis_1": "Malignant", "lesion_id": "IL_1"} if malignant else {"diagnosis_1": "Benign"}
        return {
            "isic_id": isic_id,
            "attribution": "Clínica, Inc." if malignant else "Anonymous",
            "copyright_license": "CC-BY" if malignant else "CC-0",
            "files": {"thumbnail_256": {"url": f"{self.server.url}/{isic_id}?signature={self.server.signature}"}},
            "metadata": {"acquisition": {"image_type": "dermoscopic"}, "clinical": clinical},
        }

    def answer(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def archive(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Archive) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.pauses, server.faults, server.changes = [], [], {}, {}
        server.signature, server.endless = "first", False
        server.get = partial(isic_archive.download_isic, stickers=3, benign=2, malignant=1, api=f"{server.url}/api")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", server.pauses.append)
        yield server
        server.shutdown()


def rows():
    return list(csv.DictReader((FOLDER / "metadata.csv").read_text("utf-8-sig").splitlines()))


def unplug(server):
    server.shutdown()
    server.server_close()


def test_one_call_gives_the_layout_of_the_archives_own_client(archive, capsys):
    assert archive.get(benign=7, malignant=7) == FOLDER.resolve()
    table = rows()
    assert list(table[0])[:4] == ["isic_id", "attribution", "copyright_license", "diagnosis_1"]
    assert sorted(path.stem for path in FOLDER.glob("*.jpg")) == [row["isic_id"] for row in table]
    sources = Counter((int(row["isic_id"][6:9]), row["diagnosis_1"], row["lesion_id"]) for row in table)
    others = {(c, *facts): 1 for c in range(286, 293) for facts in (("Benign", ""), ("Malignant", "IL_1"))}
    assert sources == {(293, "Benign", ""): 3} | others
    assert (FOLDER / "attribution.txt").read_text("utf-8") == "Anonymous\n\nClínica, Inc."
    printed = capsys.readouterr()
    assert "17 images from the ISIC Archive" in printed.out and "CC-0, CC-BY" in printed.out and "100%" in printed.err


def test_a_complete_set_needs_no_network_and_an_incomplete_one_says_so(archive):
    archive.get()
    unplug(archive)
    assert archive.get() == FOLDER.resolve()
    with pytest.raises(ConnectionError, match="Check the network"):
        archive.get(stickers=4)
    assert len(rows()) == 6 and archive.pauses == [2]  # three tries to connect


def test_the_way_by_hand_gives_a_folder_that_loads(archive):
    unplug(archive)
    with pytest.raises(ConnectionError, match="pip install isic-cli") as failure:
        archive.get(benign=0)
    assert f"into {FOLDER.resolve()}," in str(failure.value)
    stickers, malignant = (shlex.split(line) for line in str(failure.value).splitlines() if line.startswith("  isic"))
    assert " ".join(stickers[3:]) == "--collections 293 --search diagnosis_1:Benign --limit 3 stickers"
    for number, (command, diagnosis) in enumerate([(stickers, "Benign"), (malignant, "Malignant")]):
        (FOLDER / command[-1]).mkdir()
        (FOLDER / command[-1] / f"ISIC_000000{number}.jpg").write_bytes(jpeg())
        (FOLDER / f"{command[-1]}.csv").write_text(f"isic_id,diagnosis_1\nISIC_000000{number},{diagnosis}\n")
    assert [lesion.malignant for lesion in isic_files.read(FOLDER)] == [False, True]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, b"<html>Sign in"), "cannot identify"),
        ((200, jpeg()[:-200]), "truncated"),
        ((200, jpeg()[:100], {"Content-Length": 900}), "cut short"),
        ((200, bytes(5_000_001)), "limit of 5 MB"),
        ((403,), "403"),
        ((503,), "503"),
    ],
)
def test_a_bad_picture_is_named_and_the_next_call_resumes(archive, answer, cause):
    archive.faults["/ISIC_9293001"] = [answer] * 6
    with pytest.raises(ConnectionError, match=rf"ISIC_9293001\.jpg .*{cause}.*again"):
        archive.get()
    have = {path.name for path in FOLDER.iterdir()}
    assert "ISIC_9293000.jpg" in have and "ISIC_9293001.jpg" not in have and all(n.endswith(".jpg") for n in have)
    archive.faults, archive.asked, archive.signature = {}, [], "second"
    archive.get()
    fetched = {f"{path[1:]}.jpg" for path in archive.asked if "ISIC" in path}
    assert fetched == {f"{row['isic_id']}.jpg" for row in rows()} - have


def test_a_busy_server_is_given_time(archive):
    archive.faults["/api/images/search/"] = [(503,), (500,), (429, b"", {"Retry-After": 7}), (502,)]
    archive.get()
    assert archive.pauses == [2, 7, 8] and len(rows()) == 6


@pytest.mark.parametrize(("asked", "pauses"), [(86_400, [60]), ("soon", [])])
def test_a_server_cannot_ask_for_a_long_pause(archive, asked, pauses):
    archive.faults["/api/images/search/"] = [(429, b"", {"Retry-After": asked})]
    archive.get()
    assert archive.pauses == pauses


def test_a_picture_that_breaks_off_is_fetched_again(archive):
    archive.faults["/ISIC_9293001"] = [(200, jpeg()[:100], {"Content-Length": 900})] * 2
    archive.get()
    assert (FOLDER / "ISIC_9293001.jpg").read_bytes() == jpeg()


def test_a_deleted_picture_and_a_larger_set_fetch_only_what_is_missing(archive):
    archive.get()
    (FOLDER / "ISIC_9293000.jpg").unlink()
    for stickers, new in ((3, "/ISIC_9293000"), (4, "/ISIC_9293003")):
        archive.asked.clear()
        archive.get(stickers=stickers)
        assert [path for path in archive.asked if "ISIC" in path] == [new] and len(rows()) == stickers + 3


def test_another_table_or_an_edited_one_is_never_replaced(archive):
    archive.get()
    Path("theirs").mkdir()
    for folder in (FOLDER, Path("theirs")):
        (folder / "metadata.csv").write_text("mine")
        with pytest.raises(FileExistsError, match=r"metadata\.csv was not written by download_isic"):
            archive.get(folder, stickers=4)
        assert (folder / "metadata.csv").read_text() == "mine"


def test_the_server_chooses_no_path_and_no_local_file(archive):
    Path("private.jpg").write_bytes(jpeg())
    for archive.changes, cause in (
        ({"isic_id": "../ISIC_9000000"}, "not an ISIC id"),
        ({"metadata": None}, "answer cannot be used"),
        ({"files": {"thumbnail_256": {"url": Path("private.jpg").resolve().as_uri()}}}, "No connection adapters"),
    ):
        with pytest.raises(ConnectionError, match=cause):
            archive.get()
    assert [path.name for path in Path().rglob("*.jpg")] == ["private.jpg"]


def test_a_login_page_in_place_of_the_results_is_reported(archive):
    archive.faults["/api/images/search/"] = [(200, b"<html>")]
    with pytest.raises(ConnectionError, match=r"answer cannot be used.*Check the network"):
        archive.get()


@pytest.mark.parametrize("endless", [False, True])
def test_asking_for_too_many_says_how_many_there_are(archive, endless):
    archive.endless = endless
    with pytest.raises(ValueError, match=r"stickers=5 is too many.*only 4"):
        archive.get(stickers=5)


def test_bad_arguments_and_an_unwritable_folder_are_refused_before_any_request(archive):
    Path("file").touch()
    for arguments, message in (
        ({"folder": "file/isic"}, "file.isic"),  # not even root can write below a file
        ({"benign": -1}, "from 0 to 10,000"),
        ({"stickers": 0, "benign": 0, "malignant": 0}, "at least one image"),
        ({"api": Path.cwd().as_uri()}, "No connection adapters"),
    ):
        with pytest.raises((OSError, ValueError), match=message):
            archive.get(**arguments)
    assert archive.asked == []
