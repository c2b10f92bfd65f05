"""Starting `maskpad serve` on a free loopback port, and asking it things. The tests use it too."""

import contextlib
import dataclasses
import http.client
import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Reply = tuple[int, Any]  # the status, and the JSON or the text


@dataclasses.dataclass
class Server:
    process: subprocess.Popen
    log: pathlib.Path
    port: int

    def connect(self) -> contextlib.closing[http.client.HTTPConnection]:
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, route: str, body: Any = None, **headers: str) -> Reply:
        """A POST, or with no body a GET."""
        with self.connect() as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", route, body, named)
            return reply(connection)

    def predict_all(self, bodies: Sequence[bytes], clients: int = 8) -> list[Reply]:
        """Each client keeps its connection, and waits for each reply."""
        replies: list[Any] = [None] * len(bodies)

        def client(first: int) -> None:
            with self.connect() as connection:
                for index in range(first, len(bodies), clients):
                    connection.request("POST", "/predict", bodies[index])
                    replies[index] = reply(connection)

        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(client, range(clients)))
        return replies


def reply(connection: http.client.HTTPConnection) -> Reply:
    response = connection.getresponse()
    text, is_json = response.read().decode(), "json" in response.getheader("content-type", "")
    return response.status, json.loads(text) if is_json else text


@contextlib.contextmanager
def serving(*arguments: object, **environment: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "maskpad_jax", "serve", "--port=0", *map(str, arguments)]
    environment = os.environ | {"MASKPAD_TOKEN": ""} | environment
    with (
        tempfile.NamedTemporaryFile() as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            log, deadline = pathlib.Path(output.name), time.monotonic() + 240
            while not (found := re.search(r"Serving on .*:(\d+)\n", log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The server did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Server(process, log, int(found[1]))
        finally:
            process.kill()


def serve_folder(model: str, folder: str) -> None:
    """Starts a server, has it judge every JPEG in the folder, and stops it."""
    bodies = [file.read_bytes() for file in pathlib.Path(folder).rglob("*.jpg")]
    with serving(model) as server:
        if {status for status, _ in server.predict_all(bodies)} != {200}:
            raise RuntimeError("The server refused a picture.")
