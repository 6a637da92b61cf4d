"""The programs in examples/cluster, each on the local Ray instance that it starts."""

import csv
import ipaddress
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

import headrace as hr

EXAMPLES = Path(__file__).parents[2] / "examples"

SENTENCES = {
    "Where is the nearest library?": "English",
    "Le chat dort sur le canapé depuis ce matin.": "French",
    "Ich habe meinen Regenschirm im Zug vergessen.": "German",
    "Mañana vamos a nadar en el río con los vecinos.": "Spanish",
    "La pizza è già fredda.": "Italian",
    "Hij fietst elke dag naar zijn werk, ook als het waait.": "Dutch",
}


@pytest.fixture(scope="module")
def chances():
    """What this process finds for each sentence on its own."""
    model = hr.load(EXAMPLES / "languages/model.onnx")
    return {
        sentence: model.run({"text": [list(f" {sentence} ".encode())]})["probabilities"].max()
        for sentence in SENTENCES
    }


def test_ray_data_scores_every_line(tmp_path, chances):
    files = [tmp_path / "plain.txt", tmp_path / "from_windows.txt"]
    text = "\n".join(SENTENCES) + "\n"
    files[0].write_text(text * 100, encoding="utf-8")
    files[1].write_text(text * 50, encoding="utf-8-sig", newline="\r\n")

    command = [EXAMPLES / "cluster/score_batches.py", *files, "--save", tmp_path / "scores"]
    subprocess.run([sys.executable, *command], check=True, timeout=600)

    rows = [
        row
        for file in (tmp_path / "scores").iterdir()
        for row in csv.DictReader(file.read_text(encoding="utf-8").splitlines())
    ]
    assert sorted(row["text"] for row in rows) == sorted(list(SENTENCES) * 150)
    for row in rows:
        assert row["language"] == SENTENCES[row["text"]]
        assert float(row["chance"]) == pytest.approx(chances[row["text"]], rel=1e-5)


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    command = [sys.executable, EXAMPLES / "cluster/serve_requests.py", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        # Ray Serve tries for ever to start a replica that fails.
        watchdog = threading.Timer(300, process.send_signal, [signal.SIGINT])
        watchdog.start()
        try:
            assert any(line.startswith("Serving on") for line in process.stdout)
            yield psutil.Process(process.pid), port
        finally:
            watchdog.cancel()
            process.send_signal(signal.SIGINT)
            try:
                process.communicate(timeout=120)
            finally:
                process.kill()
        assert process.returncode == 0


def post(port, text):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", "/", text.encode())
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def test_ray_serve_answers_concurrent_requests(server, chances):
    _, port = server
    texts = list(SENTENCES) * 8

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda text: post(port, text), texts))
    assert answers == [
        (200, {"language": SENTENCES[text], "chance": chances[text]}) for text in texts
    ]


def test_ray_serve_refuses_an_empty_request(server):
    _, port = server
    assert post(port, " ") == (400, {"error": "the body must be a text"})


def test_the_local_instance_stays_on_loopback(server):
    process, port = server
    ends = {
        end
        for member in [process, *process.children(recursive=True)]
        for connection in member.net_connections("inet")
        for end in (connection.laddr, connection.raddr)
        if end
    }

    assert ("127.0.0.1", port) in ends
    addresses = {ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for end in ends}
    assert all(address.is_loopback for address in addresses), ends
