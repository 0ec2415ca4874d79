import base64
import json
import shutil
import socket
import ssl
import struct
import subprocess
import traceback
from uuid import UUID

import pytest
from pydantic import ValidationError

from streamkm.errors import UnavailableError, UserError
from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import InputSettings
from streamkm.records import Messages
from streamkm.registry import schemas
from tests.formats.corpus import HOST, SCHEMAS, T0, avro, reasons, record, values
from tests.formats.registry import serving

MESSAGE = avro(7, HOST)
GUID = UUID(int=5)
SECRET = "hunter2"


@pytest.fixture
def registry():
    outer = {"schema": json.dumps(record("Outer", host="string", metrics="Inner"))}
    paths = {
        "/schemas/ids/7": {"schema": json.dumps(SCHEMAS[7])},
        f"/schemas/guids/{GUID}": {"schema": json.dumps(SCHEMAS[7])},
        "/schemas/ids/2": outer | {"references": [{"name": "Inner", "subject": "a/b", "version": 3}]},
        "/subjects/a%2Fb/versions/3": {"schema": json.dumps(record("Inner", cpu="double"))},
        "/schemas/ids/3": {"schema": "message M {}", "schemaType": "PROTOBUF"},
        "/schemas/ids/4": {"schema": '{"type": "record"}'},
    }
    with serving(paths) as server:
        yield server


def reader(url, **options):
    settings = InputSettings(format="avro", registry={"url": url, **options})
    decoder = Decoder(settings, schemas(settings))
    return lambda *payloads: decoder.decode(Messages.of(payloads, time=float(T0)))


def test_a_schema_is_fetched_once(registry):
    assert len(reader(registry.url + "/")(MESSAGE, MESSAGE, MESSAGE).samples) == 3
    assert registry.requests == [("/schemas/ids/7", None)]


def test_references_and_guids(registry):
    read = reader(registry.url)
    assert values(read(b"\0\0\0\0\2\2a" + struct.pack("<d", 0.5))) == {"cpu": 0.5}
    assert values(read(b"\1" + GUID.bytes + MESSAGE[5:])) == values(read(MESSAGE))


@pytest.mark.parametrize("id", [3, 4, 99, 2**32 - 1])
def test_an_unknown_or_unusable_schema_is_a_reject(registry, id):
    decoded = reader(registry.url)(b"\0" + id.to_bytes(4), MESSAGE)
    assert (reasons(decoded), len(decoded.samples)) == (["unknown_schema"], 1)


@pytest.mark.parametrize("id", [3, 99])
def test_a_run_of_one_bad_id_costs_one_request(registry, id):
    reader(registry.url)(*[b"\0" + id.to_bytes(4)] * 5)
    assert len(registry.requests) == 1


@pytest.mark.parametrize(
    "fault", [(500, "{}"), (401, SECRET), (404, "no backend"), (200, "<html>"), (302, "")]
)
def test_an_outage_is_no_reject_and_the_retry_succeeds(registry, fault):
    read = reader(registry.url, username="me", password=SECRET)
    registry.fault = fault
    with pytest.raises(UnavailableError) as failure:
        read(MESSAGE)
    assert SECRET not in "".join(traceback.format_exception(failure.value))
    assert not any(authorization for path, authorization in registry.requests if path == "/elsewhere")
    registry.fault = None
    assert len(read(MESSAGE).samples) == 1


@pytest.mark.parametrize("listens", [False, True])
def test_a_registry_that_refuses_or_hangs_is_an_outage(listens):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        with pytest.raises(UnavailableError, match="did not answer"):
            reader(f"http://127.0.0.1:{server.getsockname()[1]}", timeout="50ms")(MESSAGE)


def test_an_id_that_the_registry_calls_invalid_is_a_reject(registry):
    registry.fault = 422, '{"error_code": 42202, "message": "Invalid version"}'
    assert reasons(reader(registry.url)(MESSAGE)) == ["unknown_schema"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_checks_the_certificate_and_its_name(tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=test -addext"
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(ca := tmp_path / "ca", tmp_path / "key")
    with serving({"/schemas/ids/7": {"schema": json.dumps(SCHEMAS[7])}}, tls) as server:
        for url, trusted in (server.url, None), (server.url.replace("127.0.0.1", "localhost"), ca):
            with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
                reader(url, ca_file=trusted)(MESSAGE)
        assert len(reader(server.url, ca_file=ca)(MESSAGE).samples) == 1


def test_credentials(registry, tmp_path):
    (tmp_path / "password").write_text(SECRET + "\n")
    reader(registry.url, username="me", password_file=tmp_path / "password")(MESSAGE)
    reader(registry.url, password=SECRET)(MESSAGE)
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert [authorization for _, authorization in registry.requests] == [f"Basic {basic}", f"Bearer {SECRET}"]
    assert SECRET not in InputSettings(registry={"password": SECRET}).model_dump_json()


def test_mistakes_in_the_settings_name_the_fix():
    with pytest.raises(UserError, match=r"input\.registry\.url"):
        schemas(InputSettings(format="avro"))
    with pytest.raises(ValidationError, match="username and password") as failure:
        InputSettings(registry={"url": f"https://me:{SECRET}@127.0.0.1"})
    assert SECRET not in str(failure.value)
