"""A loopback server that offers one archive, and can break off, refuse to resume or answer with an error."""

import hashlib
import io
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

from fewsound.data.download import Archive


def packed(suffix, files):
    buffer = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and server.resumes else 0
        body = server.body[start:]
        self.send_response(server.status or (416 if not body else 206 if start else 200))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.cut])

    def log_message(self, *arguments):
        pass


class Server(HTTPServer):
    cut, resumes, status = None, True, None

    def offer(self, suffix, files):
        self.body, self.ranges = packed(suffix, files), []
        return Archive("corpus", f"http://127.0.0.1:{self.server_port}/a{suffix}", hashlib.md5(self.body).hexdigest())
