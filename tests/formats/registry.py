"""A Schema Registry on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append((path, self.headers["Authorization"]))
        unknown = 404, json.dumps({"error_code": 40403, "message": "Schema not found"})
        status, body = server.fault or (
            (200, json.dumps(server.paths[path])) if path in server.paths else unknown
        )
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(paths, tls=None):
    """Yields a server with `url`, `requests`, and a `fault` of (status, body) that overrides all answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.paths, server.requests, server.fault = paths, [], None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
