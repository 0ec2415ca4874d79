import socket

import pytest

from streamkm.errors import UserError
from streamkm.listener import listening
from streamkm.settings import Address
from tests.deploy.programs import answers, get

ANY_PORT = Address("127.0.0.1", 0)


def echo(request, start_response):
    start_response("200 OK", [])
    return [request["PATH_INFO"].encode()]


def test_serves_quietly_until_closed(capfd):
    with listening(ANY_PORT, echo) as address:
        assert get(f"http://{address}/path") == "/path"
    assert not answers(f"http://{address}/path")
    assert capfd.readouterr().err == ""


def test_an_idle_client_holds_up_nobody():
    with listening(ANY_PORT, echo) as address, socket.create_connection(address):
        assert get(f"http://{address}/other") == "/other"


def test_a_taken_port_is_named():
    with (
        listening(ANY_PORT, echo) as address,
        pytest.raises(UserError, match=f"cannot listen on {address}: Address already in use"),
        listening(address, echo),
    ):
        pass
