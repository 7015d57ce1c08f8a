"""An S3 server on loopback, and a proxy before it that counts, delays and spoils requests."""

import http.client
import os
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

KEY, SECRET = "made-up-key-id", "made-up-secret-of-the-tests"


def environment(address):
    """The variables with which a client asks this address, and no other."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }


class Server:
    """MinIO, with one bucket, named `bucket`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "objects/bucket").mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.start()

    def start(self):
        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        self.process = subprocess.Popen(
            [
                *("minio", "server", self.folder / "objects", "--quiet"),
                *("--address", self.address, "--certs-dir", self.folder / "certs"),
            ],
            env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.client().list_with_delimiter()  # It tries until the server answers.

    def stop(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        from obstore.store import S3Store

        keys = {"access_key_id": KEY, "secret_access_key": SECRET}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 30}}
        return S3Store("bucket", endpoint=f"http://{self.address}", **keys, **options)

    def upload(self, path, key):
        """Copy a file or a folder, and return its URL."""
        client, path = self.client(), Path(path)
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            client.put(key + str(file)[len(str(path)) :], file.read_bytes())
        return f"s3://bucket/{key}"

    def objects(self, prefix):
        client = self.client()
        keys = (meta["path"] for meta in client.list(prefix).collect())
        return {key: bytes(client.get(key).bytes()) for key in keys}


class Request(NamedTuple):
    method: str
    path: str
    size: int
    """The bytes of the answer's body."""


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` may give "throttle", "drop", or "cut" to send half of the answer."""

    request_queue_size = 256

    def __init__(self, target, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.target, self.delay, self.requests, self.fault = target, delay, [], lambda *_: None
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()
        self.fault = lambda *_: "drop"  # A client that outlives its test fails at once, each time.

    def handle_error(self, *_):
        """Say nothing of a client that was killed, or of a server that is down."""

    def received(self, prefix):
        """Count the bytes that were read from the objects with this prefix."""
        return sum(r.size for r in self.requests if r.path.startswith(f"/bucket/{prefix}"))


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection(self.server.target)

    def finish(self):
        self.upstream.close()
        super().finish()

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay)
        fault = self.server.fault(self.command, self.path)
        if fault == "throttle":
            status, content = 503, b"<Error><Code>SlowDown</Code></Error>"
            headers = {"Content-Length": len(content)}
        else:
            self.upstream.request(self.command, self.path, body or None, dict(self.headers))
            answer = self.upstream.getresponse()
            status, headers, content = answer.status, dict(answer.headers), answer.read()
            self.server.requests.append(Request(self.command, self.path, len(content)))
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return
        if headers.pop("Transfer-Encoding", None):
            headers["Content-Length"] = len(content)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
