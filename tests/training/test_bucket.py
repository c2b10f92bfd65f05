"""A run whose folder and dataset are in a `gs://` bucket, served by a stand-in on loopback."""

import json
import urllib.request

import pytest

from benchmarks import stand_in
from tests import support
from tests.support import finish, start, train_flags


@pytest.fixture
def bucket(tmp_path):
    with stand_in.bucket(tmp_path) as environment:
        yield environment | {"TFDS_DATA_DIR": "gs://store/data"}


@pytest.mark.slow
def test_a_run_in_a_bucket_resumes_there_without_its_source(run, photos, bucket):
    finish(start(*train_flags(photos, "gs://store/run", train__epochs=1), **bucket))
    output = finish(start(*train_flags("", "gs://store/run"), **bucket))
    assert "Resuming at step 7" in output and "Wrote gs://store/run/report.html" in output
    url = (
        bucket["STORAGE_EMULATOR_HOST"]
        + "/download/storage/v1/b/store/o/run%2Fmetrics.json?alt=media"
    )
    with urllib.request.urlopen(url) as response:
        assert json.load(response)["test"] == support.metrics(run)["test"]
