"""A local stand-in for the model hub."""

import functools
import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

from infer.pretrained.catalogue import Source


def folder_of(repo):
    return f"/{repo}/resolve/{Source(repo=repo).revisions[0]}/"


RVC_REPO = folder_of("lj1995/VoiceConversionWebUI")


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, path = self.server, urlsplit(self.path).path  # As a proxy, it is given a whole URL.
        body, token = hub.files.get(path, b""), self.headers.get("Authorization")
        start = int(self.headers["Range"][6:-1]) if hub.has_ranges and self.headers["Range"] else 0
        request = SimpleNamespace(method=self.command, path=path, start=start, token=token)
        hub.requests.append(request)
        if refusal := hub.refusal(request) or (not body and 403):
            self.send_response(refusal)
            self.send_header("Content-Length", "0")
            self.send_header("Retry-After", str(hub.retry_after))
            self.end_headers()
            return b""
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("X-Linked-ETag", f'"{hub.sha256(body)}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return body[start:]

    def do_GET(self):
        if body := self.do_HEAD():
            self.wfile.write(self.server.tamper(body))

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    """`refusal` may give a status for a request, and `tamper` changes what is sent."""

    has_ranges, retry_after = True, 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.listed = {}, [], {}
        self.tamper, self.refusal = lambda body: body, lambda request: None
        self.sha256 = functools.cache(lambda body: hashlib.sha256(body).hexdigest())

    def handle_error(self, request, address):
        """A client that leaves in the middle of a download is no error."""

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
        hub.files.clear()
        hub.sha256.cache_clear()
