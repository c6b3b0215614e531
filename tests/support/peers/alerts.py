"""A web server and a mail server that take alerts, and keep them."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

from service.runtime.processes import free_port


@contextmanager
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.bodies.append(body)
            self.send_response(server.status)
            self.send_header("Location", "/")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.bodies = 200, []
        server.settings = f'webhook = "http://127.0.0.1:{server.server_port}/hook-secret"\n'
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def mailbox(**options):
    class Box:
        async def handle_DATA(self, _, __, envelope):  # noqa: N802
            self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    box, port = Box(), free_port()
    box.messages = []
    box.settings = f'[alerts.email]\nhost = "127.0.0.1"\nport = {port}\nsender = "d@a.example"\nto = ["p@a.example"]\n'
    server = Controller(box, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60, **options)
    server.start()
    try:
        yield box
    finally:
        server.stop()
