"""A local stand-in for the model hub."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RVC_REPO = "/lj1995/VoiceConversionWebUI/resolve/main/"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        body = hub.files.get(self.path, b"")
        version = f'"{hashlib.sha256(body).hexdigest()}"'
        resumes = hub.has_ranges and self.headers.get("If-Range") == version
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        hub.requests.append((self.path, start))
        self.send_response(403 if not body else 206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.send_header("Content-Type", hub.content_type)
        self.send_header("ETag", version)
        self.send_header("X-Linked-ETag", version)
        self.end_headers()
        return body[start:]

    def do_GET(self):
        self.wfile.write(self.server.tamper(self.do_HEAD()))

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    has_ranges, content_type = True, "application/octet-stream"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.tamper = {}, [], lambda body: body

    def disconnect(self):
        self.shutdown()
        self.server_close()


@contextmanager
def serving():
    hub = Hub()
    threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield hub
    finally:
        hub.disconnect()
