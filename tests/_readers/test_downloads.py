"""Connecting, certificates, and pretrained weights. Every server here is a local one."""

import hashlib
import os
import shutil
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import huggingface_hub
import pytest
import torch
import torchvision
from downloads import follow_by_hand
from safetensors.torch import save_file

import xilkit as xk
from xilkit._readers import hub
from xilkit._readers.download import fetch
from xilkit.models import embeddings, pretrained

FETCH = """
import sys, certifi
if sys.argv[2:]: certifi.where = lambda: sys.argv[2]
from xilkit._readers.download import fetch
print(fetch(sys.argv[1], 100))
"""


@pytest.fixture(autouse=True)
def site(monkeypatch):
    Path("site").mkdir()
    Path("site/a.txt").write_bytes(b"content")
    monkeypatch.delenv("XILKIT_DATA", raising=False)
    monkeypatch.setenv("TORCH_HOME", "torch-home")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def serving(port=0, tls=None):
    with HTTPServer(("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory="site")) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_a_failure_to_connect_is_tried_again(monkeypatch):
    with serving() as port:
        pass
    with ExitStack() as later:  # the server comes back during the first pause
        monkeypatch.setattr(time, "sleep", lambda seconds: later.enter_context(serving(port)))
        assert fetch(f"http://127.0.0.1:{port}/a.txt", 100) == b"content"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the server's certificate")
def test_certificates_come_from_certifi_and_not_from_python():
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out server.pem -subj /CN=test"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.pem", "key.pem")
    plain = {name: value for name, value in os.environ.items() if not name.endswith("CA_BUNDLE")}
    with serving(tls=tls) as port:
        command = [sys.executable, "-c", FETCH, f"https://127.0.0.1:{port}/a.txt"]
        only_python = subprocess.run(command, env=plain | {"SSL_CERT_FILE": "server.pem"}, capture_output=True)
        only_certifi = subprocess.run([*command, "server.pem"], env=plain, capture_output=True)
    assert b"CERTIFICATE_VERIFY_FAILED" in only_python.stderr and b"content" in only_certifi.stdout


def hub_fails(monkeypatch, error):
    def refuse(*arguments):
        raise error

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


@pytest.mark.parametrize(("error", "cause"), [(TimeoutError(), "TimeoutError"), (OSError("\ngone\nfor good"), "gone")])
def test_a_failure_of_the_hub_names_a_cause(monkeypatch, error, cause):
    hub_fails(monkeypatch, error)
    with pytest.raises(ConnectionError, match=rf"model.safetensors of a/b \({cause}\). Check"):
        hub.tensors("a/b")


def test_resnet18s_weights_can_be_fetched_by_hand(monkeypatch):
    hub_fails(monkeypatch, OSError())
    task = xk.datasets.from_arrays(*[torch.rand(4, 3, 32, 32), [0, 1, 0, 1]] * 2)
    with pytest.raises(ConnectionError) as failure:
        xk.models.resnet18(task)
    published = torchvision.models.resnet18()
    save_file(published.state_dict(), "site/model.safetensors")
    (url,) = follow_by_hand(failure.value, "site")
    assert url == huggingface_hub.hf_hub_url(pretrained.RESNET, hub.WEIGHTS, endpoint="https://huggingface.co")
    assert xk.models.resnet18(task).conv1.weight.equal(published.conv1.weight)


def test_both_files_of_the_embeddings_can_be_fetched_by_hand(monkeypatch):
    hub_fails(monkeypatch, OSError())
    rows = [f"{word} number {number},{word}" for number in range(10) for word in ("joy", "fine", "bore")]
    Path("texts.csv").write_text("\n".join(["text,label", *rows]))
    task = xk.datasets.from_texts("texts.csv")
    with pytest.raises(ConnectionError, match="embeddings=None") as refusal:
        embeddings.word_embeddings(task, embeddings.MINILM, 0)
    save_file({"word_embeddings.weight": torch.tensor([[1.0, 0], [1, 0], [-1, 0]])}, "site/model.safetensors")
    Path("site/vocab.txt").write_text("joy\nfine\nbore")
    follow_by_hand(refusal.value, "site")
    table, number = embeddings.word_embeddings(task, embeddings.MINILM, 0), task.train.x.corpus.vocabulary
    assert table[number["joy"]].equal(table[number["fine"]])


def published_by_torchvision(content):
    """Named as torchvision names its files, and in the old format that VGG16's has."""
    torch.save(content, "site/net.pth", _use_new_zipfile_serialization=False)
    path = Path("site/net.pth")
    return path.rename(f"site/net-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth")


def test_torchvisions_weights_are_downloaded_once_and_checked():
    path = published_by_torchvision({"weight": torch.ones(2)})
    with serving() as port:
        url = f"http://127.0.0.1:{port}/{path.name}"
        assert hub.torchvision_tensors(url)["weight"].tolist() == [1, 1]
    Path("torch-home/hub/checkpoints").mkdir(parents=True)
    theirs = Path("cache", path.name).rename(f"torch-home/hub/checkpoints/{path.name}")
    assert hub.torchvision_tensors(url)["weight"].tolist() == [1, 1]  # what torchvision has fetched serves too
    theirs.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="checksum is wrong"):
        hub.torchvision_tensors(url)


def test_vgg16_says_how_to_fetch_its_weights_by_hand(monkeypatch):
    path = published_by_torchvision({"weight": torch.ones(2)})
    task = xk.datasets.from_arrays(*[torch.rand(4, 3, 32, 32), [0, 1, 0, 1]] * 2)
    with serving() as port, torch.device("meta"):  # which spares 550 MB of random weights
        url = f"http://127.0.0.1:{port}/gone/{path.name}"
        monkeypatch.setattr(torchvision.models.VGG16_Weights.IMAGENET1K_V1.value, "url", url)
        with pytest.raises(ConnectionError, match="404") as failure:
            xk.models.vgg16(task)
    assert follow_by_hand(failure.value, "site") == [url] and "weight" in hub.torchvision_tensors(url)
