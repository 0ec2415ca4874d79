"""The client's connections, changed to say why they failed, to copy less and to create no topic.

kafka-python retries a refused password until it times out, and then reports only the timeout. It also
reads 4 KB at a time and copies each byte of an answer some eight times.
"""

import io
import logging
import ssl
from collections import Counter
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from streamkm.errors import UnavailableError, UserError

log = logging.getLogger(__name__)

_TRIES = 3  # for each bootstrap server
_TURN_MS = 3000  # so that a silent bootstrap server leaves time for the others
_SMALL = 1 << 16  # bytes; the parsers of some small answers insist on a real file
_TLS_ALERT = b"\x15\x03"
_NO_SASL = "the broker hung up on the first request, as it does where it needs SASL: set kafka.sasl_mechanism"
_REFUSALS = {
    "CERTIFICATE_VERIFY_FAILED": "the broker's certificate is not trusted: check kafka.ssl_ca_file, and that "
    "the certificate names the broker's address",
    "ALERT_": "the broker refused the TLS handshake: set kafka.ssl_certificate_file and kafka.ssl_key_file "
    "to a client certificate that it trusts",
    "speaks TLS": "set kafka.security_protocol to SSL or SASL_SSL",
    "SaslAuthenticationFailed": "the broker refused the credentials: check kafka.sasl_username and its "
    "password, or the token",
    "UnsupportedSaslMechanism": "the broker does not offer this kafka.sasl_mechanism",
    "IllegalSaslState": "this listener does not use SASL: check the port, or unset kafka.sasl_mechanism",
    "NoneType' object has no attribute 'get_frozen": "no AWS credentials were found for AWS_MSK_IAM",
    "KafkaConfigurationError": "the client cannot log in with these settings",
}


def client(**options: Any) -> Any:
    """For the `kafka_client` option."""
    net = NetworkSelector(**options)
    return KafkaNetClient(net, _Connections(net, **options))


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, net: Any, **options: Any) -> None:
        super().__init__(net, **options)
        self.cluster.config["allow_auto_create_topics"] = False  # the client drops this option on the way
        self._failures: list[str] = []  # of the bootstrap
        self._tries: Counter[object] = Counter()  # those failures, by server

    def bootstrap(self, timeout_ms: float | None = None, refresh: bool = True) -> None:
        try:
            super().bootstrap(timeout_ms, refresh)
        except (errors.KafkaError, UserError) as error:
            self.close()
            self._net.close()
            raise error if isinstance(error, UserError) else self._unavailable() from None

    def maybe_raise_auth_failure(self, node_id: object) -> None:
        """The client calls this before each attempt to connect."""
        if self.bootstrapped or not self._failures:
            return
        for sign, advice in _REFUSALS.items():
            if sign in self._failures[-1]:
                raise UserError(f"{self._subject}: {advice} ({self._failures[-1]})")
        if all(self._tries[server.node_id] >= _TRIES for server in self.cluster.bootstrap_brokers()):
            if self._failures.count(_NO_SASL) >= _TRIES:
                raise UserError(f"{self._subject}: {_NO_SASL}")
            raise self._unavailable()

    def get_connection(self, node_id: object, timeout_ms: float | None = None, **options: Any) -> Any:
        known = node_id in self._conns
        if timeout_ms and len(self.config["bootstrap_servers"]) > 1:
            timeout_ms = min(timeout_ms, _TURN_MS)
        connection = super().get_connection(node_id, timeout_ms, **options)
        if not known:
            connection.close_future.add_errback(self._lost, connection)
        return connection

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = _Receiver(transport).receive
        return transport

    def _lost(self, connection: Any, error: Exception) -> None:
        if not self.bootstrapped:
            anonymous = connection.init_future.succeeded() and not connection.sasl_enabled
            self._failures.append(_NO_SASL if anonymous and "hung up" in str(error) else str(error))
            self._tries[connection.node_id] += 1
        elif not self.closed:
            log.warning("no connection to a broker", extra={"node": connection.node_id, "error": str(error)})

    def _unavailable(self) -> UnavailableError:
        cause = self._failures[-1].removeprefix("KafkaConnectionError: ") if self._failures else "no answer"
        if cause.startswith("Handshake failed"):
            cause += "; does this listener use TLS?"
        return UnavailableError(f"{self._subject} cannot be reached ({cause}): check kafka.bootstrap_servers")

    @property
    def _subject(self) -> str:
        return f"Kafka at {','.join(self.config['bootstrap_servers'])}"


class _Receiver:
    """Reads each answer into one buffer, and has the client parse it there."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._buffer = memoryview(bytearray(_SMALL))
        self._filled = 0

    def receive(self) -> tuple[bytes, Exception | None]:
        """Stands in for the transport's `_sock_recv`, and leaves it no bytes to pass on."""
        connection = self._transport.get_protocol()
        connection.parser.receive_bytes = lambda frame: self._parse(connection.parser, frame)
        socket = self._transport._sock
        try:
            while not self._transport.is_closing():
                if frame := self._fill(socket, connection.config["receive_message_max_bytes"]):
                    connection.data_received(frame)
                    # Let the client act on the answer: it may give the reason for a hang-up that follows.
                    if not (isinstance(socket, ssl.SSLSocket) and socket.pending()):
                        return b"", None
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return b"", None
        except OSError as error:
            return b"", errors.KafkaConnectionError(error)
        except errors.KafkaError as error:
            return b"", error
        return b"", errors.KafkaConnectionError("closed")

    def _fill(self, socket: Any, limit: int) -> memoryview | None:
        """Read from the socket once. Return the frame, without its length, if that completes it."""
        size = 4 if self._filled < 4 else 4 + int.from_bytes(self._buffer[:4])
        if size > limit:
            protocol = "TLS" if self._buffer[:2] == _TLS_ALERT else "something other than Kafka"
            raise errors.InvalidReceiveError(f"this port speaks {protocol}")
        if size > len(self._buffer):
            length, self._buffer = self._buffer[:4], memoryview(bytearray(size + size // 4))
            self._buffer[:4] = length
        count = socket.recv_into(self._buffer[self._filled : size])
        if not count:
            raise errors.KafkaConnectionError("the broker hung up")
        self._filled += count
        if size == 4 or self._filled < size:
            return None
        self._filled = 0
        return self._buffer[4:size]

    @staticmethod
    def _parse(parser: Any, frame: memoryview) -> list[object]:
        if not frame:
            return []
        return [parser._process_response(_Frame(frame) if len(frame) > _SMALL else io.BytesIO(frame))]


class _Frame:
    """A file over a buffer. Reading to the end, as the client does after the header, copies nothing."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def read(self, size: int | None = None) -> bytes | memoryview:
        rest = self._data[self._position :]
        self._position += len(rest) if size is None else size
        return rest if size is None else bytes(rest[:size])

    def seek(self, position: int) -> None:
        self._position = position
