"""An S3 server on loopback, and the environment that points a client at it with dummy keys."""

import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
    }


def create_bucket(port, bucket):
    """Waits for the server to answer."""
    request = urllib.request.Request(f"http://127.0.0.1:{port}/{bucket}", method="PUT")
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(request, timeout=10):
            return
        time.sleep(0.1)
    raise TimeoutError("the S3 server did not start")


# moto tests and then sets on a conditional write, so it is atomic, as S3's is, only on one thread.
_MOTO = """
import sys
from moto.server import create_backend_app
from werkzeug.serving import run_simple
run_simple("127.0.0.1", int(sys.argv[1]), create_backend_app("s3"), threaded=False)
"""


@contextmanager
def moto_server():
    """Yields the process and the environment. The bucket is named "bucket"."""
    port = free_port()
    command = [sys.executable, "-c", _MOTO, str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            create_bucket(port, "bucket")
            yield process, s3_environment(port)
        finally:
            process.kill()
