"""What the server refuses, and what it leaves behind. Every request goes to the test's own server."""

import json
import signal
import socket
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

TABLE = b"label,vaccine_cases,control_cases\nkept secret,1,9\n"


def request(server, method="GET", path="/", body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read()


def websocket(server, host=None, origin=None):
    own = socket.create_connection(("127.0.0.1", server.port))
    return connect(f"ws://{host or '127.0.0.1'}:{server.port}/websocket", sock=own, origin=origin, open_timeout=60)


@contextmanager
def visit(server):
    with websocket(server, origin=server.address.rstrip("/")) as link:
        yield "/" + json.loads(link.recv(60))["address"]


def test_it_answers_under_its_own_names_with_a_closed_policy(server):
    for name in ("127.0.0.1", "localhost"):
        status, headers, _ = request(server, Host=f"{name}:{server.port}", Origin=f"http://{name}:{server.port}")
        assert (status, headers["Cache-Control"]) == (200, "no-store")
        policy = headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert [word for word in policy.split() if "//" in word or "*" in word] == [f"ws://{name}:{server.port};"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.invalid:{port}"},
        {"Host": "localhost.other.invalid:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_another_host_or_origin_is_refused(server, headers):
    headers = {name: value.format(port=server.port) for name, value in headers.items()}
    assert [request(server, path=path, **headers)[0] for path in ("/", "/static/app.js")] == [403, 403]


@pytest.mark.parametrize("foreign", [{"origin": "http://other.invalid"}, {"host": "other.invalid"}], ids=str)
def test_a_foreign_websocket_is_refused(server, foreign):
    with pytest.raises(InvalidStatus, match="403"):
        websocket(server, **foreign)


def test_the_upload_limit_holds_with_and_without_a_length(server):
    with visit(server) as address:
        slot = f"{address}/uploads/table/table?name=large.csv"
        assert request(server, "PUT", slot, b"7" * 1_000_000)[0] == 200
        assert request(server, "PUT", slot, **{"Content-Length": "1000001"})[0] == 413
        status, _, message = request(server, "PUT", slot, iter([b"8" * 1_000_000, b"8"]))
        assert (status, b"limit of 1 MB" in message) == (413, True)
        assert server.stored(b"8" * 100) == []


def test_a_files_name_does_not_choose_its_place_and_a_new_upload_replaces_it(server):
    with visit(server) as address:
        slot = f"{address}/uploads/table/table"
        assert json.loads(request(server, "PUT", f"{slot}?name=../../up.csv", TABLE)[2])["name"] == "up.csv"
        (stored,) = server.stored(TABLE)
        assert len(stored.relative_to(server.temporary).parts) == 4
        assert request(server, "PUT", f"{slot}?name=..", b"another")[0] == 200
        assert server.stored(TABLE) == []
        assert request(server, "PUT", f"{address}/uploads/table/level", TABLE)[0] == 404
    server.wait_until_gone(b"another")
    assert request(server, "PUT", slot, TABLE)[0] == 404


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_stopping_deletes_every_upload(own_server, stop):
    with visit(own_server) as address:
        request(own_server, "PUT", f"{address}/uploads/table/table?name=a.csv", TABLE)
        assert own_server.stored(TABLE)
        own_server.process.send_signal(getattr(signal, stop))
        assert own_server.process.wait(60) == 0
    assert list(own_server.temporary.iterdir()) == []
    assert own_server.log.read_text() == ""


def test_a_busy_port_is_explained(server, cli):
    assert f"port {server.port} is in use; choose another" in cli(f"serve --no-browser --port {server.port}").refusal
    assert "port is 70000" in cli("serve --no-browser --port 70000").refusal


def test_it_listens_on_loopback_only():
    from casesplit.web.server import _listen

    with _listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"
