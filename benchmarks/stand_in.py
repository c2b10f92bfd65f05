"""A stand-in on loopback for the bucket `gs://store`, for the benchmarks and the tests."""

import contextlib
import functools
import http.server
import os
import pathlib
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

_URLS = "STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL", "CLOUD_STORAGE_EMULATOR_ENDPOINT"
_METADATA_HOSTS = "GCE_METADATA_ROOT", "GCE_METADATA_HOST", "GCE_METADATA_IP"


@contextlib.contextmanager
def bucket(home: pathlib.Path, delay: float = 0) -> Iterator[dict[str, str]]:
    """Gives the variables that point every client at it, or at its own metadata server.

    Each request takes `delay` seconds more.
    """
    command = [sys.executable, "-P", __file__, str(delay)]
    store = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with store, mock.patch.dict(os.environ):
        os.environ.pop("GOOGLE_APPLICATION_CREDENTIALS", None)
        assert store.stdout
        port, metadata_port = map(int, store.stdout.readline().split())
        yield {
            **dict.fromkeys(_URLS, f"http://127.0.0.1:{port}"),
            **dict.fromkeys(_METADATA_HOSTS, f"127.0.0.1:{metadata_port}"),
            **dict.fromkeys(("CLOUDSDK_CONFIG", "HOME"), str(home)),
            "NO_GCE_CHECK": "true",
            "FSSPEC_GCS_TOKEN": "anon",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # It would ask a second API.
        }


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


class _NoCredentials(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_error(404)


def _store(delay: float) -> Any:
    """The emulator's handler. Requests are delayed side by side, and then served in turn."""
    from gcp_storage_emulator.handlers import buckets, objects

    def download(request: Any, response: Any, storage: Any, plain: Any = objects.download) -> None:
        # Google sends this header and orbax needs it, but the emulator leaves it out.
        plain(request, response, storage)
        if response.status < 300:
            names = request.params["bucket_name"], request.params["object_id"]
            response["x-goog-generation"] = storage.get_file_obj(*names)["generation"]

    objects.download = download
    from gcp_storage_emulator import server, storage

    turn = threading.Lock()

    class Delayed(server.RequestHandler):
        def handle(self) -> None:
            time.sleep(delay)
            self.rfile.peek()  # A client that has only connected must not hold up the others.
            with turn:
                super().handle()

    files = storage.Storage(use_memory_fs=True)
    buckets.create_bucket("store", files)
    return functools.partial(Delayed, files)


def _serve_until_input_closes(delay: float) -> None:
    servers = [_Server(("127.0.0.1", 0), handler) for handler in (_store(delay), _NoCredentials)]
    with open(os.devnull, "w") as sys.stderr:
        for server in servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()
        print(*(server.server_port for server in servers), flush=True)
        sys.stdin.read()
        os._exit(0)


if __name__ == "__main__":
    _serve_until_input_closes(float(sys.argv[1]))
