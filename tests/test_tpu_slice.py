"""One host of a slice, with stand-ins for the TPU's runtime and for the metadata server."""

import http.server
import os
import threading
from unittest import mock

import pytest
from jax._src.clusters import cloud_tpu_cluster

from maskpad_jax import tpu_slice
from tests import support

KUBERNETES = {
    "TPU_WORKER_HOSTNAMES": "a.invalid,b.invalid",
    "TPU_WORKER_ID": "1",
    "TPU_HOST_BOUNDS": "1,2,1",
    "TPU_CHIPS_PER_HOST_BOUNDS": "2,2,1",
}
# It ends the process where the real one would wait, and otherwise gives the CPU.
RUNTIME = """
import os, sys, jax
from jax._src import xla_bridge

start = xla_bridge._init_backend

def start_or_wait(platform):
    bounds = os.environ.get("TPU_PROCESS_BOUNDS", os.environ["TPU_HOST_BOUNDS"])
    if bounds != "1,1,1" or os.environ["TPU_WORKER_ID"] != "0":
        print("This would wait for ever.", file=sys.stderr, flush=True)
        os._exit(1)
    print("started")
    return start(platform)

xla_bridge._init_backend = start_or_wait
import maskpad_jax
from maskpad_jax.cli.main import main
"""


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(tpu_slice, "_has_started", lambda: False)
    tpu_slice._addresses_in_metadata.cache_clear()
    kept = {name: value for name, value in os.environ.items() if "TPU_" not in name}
    with mock.patch.dict(os.environ, kept | {"TPU_SKIP_MDS_QUERY": "1"}, clear=True):
        yield
    tpu_slice._addresses_in_metadata.cache_clear()


@pytest.fixture
def metadata(monkeypatch):
    """Makes this a TPU VM on Compute Engine, whose attributes are the dict that it returns."""
    attributes = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            value = attributes.get(self.path.split("/instance/attributes/")[1])
            self.send_response(200 if value else 404)
            self.end_headers()
            self.wfile.write((value or "Sorry, not found").encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"127.0.0.1:{server.server_port}"
        os.environ.update(GCE_METADATA_IP=address, no_proxy="*", TPU_LIBRARY_PATH=__file__)
        del os.environ["TPU_SKIP_MDS_QUERY"]
        monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", True)
        monkeypatch.setattr("time.sleep", lambda _: None)  # JAX asks six times.
        yield attributes
        server.shutdown()


@pytest.mark.parametrize("endpoints", ["a.invalid,b.invalid", "a:0:127.0.0.1,b:1:127.0.0.2"])
def test_a_slice_is_found_in_the_metadata_and_left(metadata, endpoints):
    metadata["worker-network-endpoints"] = endpoints
    assert tpu_slice.hosts() == 2
    tpu_slice.keep_to_this_host()
    assert tpu_slice.hosts() == 1 and os.environ["TPU_CHIPS_PER_PROCESS_BOUNDS"] == "2,2,1"


@pytest.mark.parametrize("endpoints", ["a.invalid", None])
def test_a_machine_that_is_a_whole_slice_is_left_as_it_is(metadata, endpoints):
    metadata["worker-network-endpoints"], before = endpoints, dict(os.environ)
    tpu_slice.keep_to_this_host()
    assert tpu_slice.hosts() == 1 and os.environ == before


def test_a_machine_without_chips_does_not_ask(metadata, monkeypatch):
    metadata["worker-network-endpoints"] = "a.invalid,b.invalid"
    monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", False)
    assert tpu_slice.hosts() == 1


def test_a_user_s_choice_of_chips_stands(tmp_path):
    (file := tmp_path / "addresses").write_text("a.invalid:1,b.invalid:1\n")
    os.environ.update(TPU_PROCESS_ADDRESSES_PATH=str(file), TPU_CHIPS_PER_PROCESS_BOUNDS="1,1,1")
    tpu_slice.keep_to_this_host()
    assert os.environ["TPU_CHIPS_PER_HOST_BOUNDS"] == "1,1,1"
    assert "TPU_PROCESS_ADDRESSES_PATH" not in os.environ


def test_train_refuses_and_its_advice_works(maskpad, tmp_path):
    os.environ.update(KUBERNETES)
    flags = support.train_flags(tmp_path / "none", tmp_path)
    status, _, err = maskpad(*flags)
    assert status == 2 and "--distributed" in err and "TPU_PROCESS_BOUNDS=1,1,1" in err
    os.environ["TPU_PROCESS_BOUNDS"] = "1,1,1"
    assert "--distributed" not in maskpad(*flags)[2] and os.environ["TPU_WORKER_ID"] == "0"


@pytest.mark.parametrize("command", [
    "predict m x", "evaluate m", "crosscheck", "convert a b", "serve m", "metrics x", "compare x",
    "identify", "prepare --config=x", "sweep --config=x", "crossval --config=x --hold-out=x",
])  # fmt: skip
def test_every_other_command_leaves_the_slice_before_it_starts(maskpad, monkeypatch, command):
    os.environ.update(KUBERNETES)
    monkeypatch.setattr(
        f"maskpad_jax.cli.commands.{command.split()[0]}", lambda _: print(tpu_slice.hosts())
    )
    assert maskpad(*command.split())[:2] == (0, "1\n")


@pytest.mark.slow
@pytest.mark.parametrize("code", [
    "assert main(['predict', '{run}', '{photos}/dev/live']) == 0",
    "maskpad_jax.load('{run}').predict('{photos}/dev/live')",
    "maskpad_jax.evaluate('{run}', '{run}/config.json', '{folder}')",
    "import shutil; maskpad_jax.train('{run}/config.json', shutil.copytree('{run}', '{folder}'))",
])  # fmt: skip
def test_the_runtime_never_waits(run, photos, tmp_path, code):
    code = code.format(run=run, photos=photos, folder=tmp_path / "out")
    assert "started" in support.python(RUNTIME + code, **KUBERNETES)


def test_a_program_that_started_jax_on_the_slice_keeps_it():
    code = "import jax; from maskpad_jax import tpu_slice as s; jax.devices(); "
    assert support.python(code + "s.keep_to_this_host(); print(s.hosts())", **KUBERNETES) == "2\n"


def test_a_command_with_no_use_for_an_accelerator_leaves_it_alone():
    code = "from maskpad_jax.cli import process; process.choose_devices('metrics'); import jax; "
    assert support.python(code + "print(jax.config.jax_platforms)", JAX_PLATFORMS="tpu") == "cpu\n"
