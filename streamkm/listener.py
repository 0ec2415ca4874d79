"""An HTTP listener for a WSGI app."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import TCPServer, ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIApplication

from streamkm.errors import UserError
from streamkm.settings import Address


class _Handler(WSGIRequestHandler):
    timeout = 30  # an idle connection gives its thread back

    def handle(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes and probes would drown the log."""


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: Address) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        # The base class asks DNS for its own name here, which can stall a start for many seconds.
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()


@contextmanager
def listening(address: Address, app: WSGIApplication) -> Iterator[Address]:
    """Serve `app`, a thread per request, and yield the address bound: port 0 picks a free one."""
    try:
        server = _Server(address)
    except OSError as error:
        fix = "set another address in telemetry.listen (--listen) or status.listen, whichever has this one"
        raise UserError(f"cannot listen on {address}: {error.strerror}; {fix}") from None
    with server:
        server.set_app(app)
        threading.Thread(
            target=server.serve_forever, args=(0.1,), name=f"http {address}", daemon=True
        ).start()
        try:
            yield Address(address.host, server.server_port)
        finally:
            server.shutdown()
