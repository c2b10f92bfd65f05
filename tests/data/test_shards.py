"""Many shards, and shards in a bucket. Each reader is a process, which reads its limits once."""

import os
import stat
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from array_record.python.array_record_module import ArrayRecordWriter
from etils import epath
from tensorflow_datasets.proto import tf_example_pb2

from benchmarks import stand_in
from maskpad_jax.data.shards import Shards
from maskpad_jax.errors import DamagedError
from tests import support

_READER = """
import os, resource, shutil, types
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from etils import epath
from maskpad_jax.data.shards import Crops, Shards
from maskpad_jax.errors import InputError, RunError

def crops(folder, shards, rows):
    source = Shards(epath.Path(folder), "train", [2] * shards)
    return Crops(1, np.full(len(rows), source), np.array(rows))

def show(crops):
    try:
        print(*(crops.fetched()[i][0, 0, 0] for i in range(len(crops.record))))
    except (InputError, RunError) as error:
        print(error)
"""


def write_shards(folder, count, first=0):
    """Two crops of one pixel in each. Their values count up from `first`."""
    folder.mkdir(exist_ok=True)
    for shard in range(count):
        name = f"x-train.array_record-{shard:05}-of-{count:05}"
        writer = ArrayRecordWriter(str(folder / name), "group_size:1")
        for record in (2 * shard, 2 * shard + 1):
            example = tf_example_pb2.Example()
            pixel = bytes([(first + record) % 256, record // 256, 0])
            example.features.feature["image"].bytes_list.value.append(pixel)
            writer.write(example.SerializeToString())
        writer.close()
    return folder


def test_more_shards_than_descriptors_are_read_in_any_order_on_many_threads(tmp_path):
    printed = support.python(
        f"{_READER}\nrows = np.random.default_rng(0).permutation(600).tolist() * 3\n"
        f"all = crops('{write_shards(tmp_path, 300)}', 300, range(600))\n"
        "found = ThreadPoolExecutor(16).map(all.__getitem__, rows)\n"
        "print([crop[0, 0] @ [1, 256, 0] for crop in found] == rows)"
    )
    assert printed == "True\n"


@pytest.mark.parametrize(
    ("lengths", "reason"), [([2, 2, 2], "2 are there, of 3"), ([1, 3], "wrong number of records")]
)
def test_shards_that_are_not_the_listed_ones_are_refused(tmp_path, lengths, reason):
    with pytest.raises(DamagedError, match=reason):
        Shards(epath.Path(write_shards(tmp_path, 2)), "train", lengths).pixels(0)


class Bucket:
    def __init__(self, home, environment):
        self.home, self.cache = home, home / "cache/maskpad/buckets"
        self.environment = environment | {"XDG_CACHE_HOME": str(home / "cache")}

    def upload(self, first=0):
        for file in write_shards(self.home / "built", 3, first).iterdir():
            url = self.environment["STORAGE_EMULATOR_HOST"] + "/upload/storage/v1/b/store/o"
            request = urllib.request.Request(
                f"{url}?uploadType=media&name=set/{file.name}",
                file.read_bytes(),
                {"Content-Type": "application/octet-stream"},
            )
            urllib.request.urlopen(request).close()

    def read(self, rows=range(6), before=""):
        code = f"{_READER}\n{before}\nshow(crops('gs://store/set', 3, {rows}))"
        return support.python(code, **self.environment).strip()

    def copies(self):
        return {file: file.stat().st_mtime_ns for file in sorted(self.cache.glob("*/*"))}


@pytest.fixture
def bucket(tmp_path):
    with stand_in.bucket(tmp_path) as environment:
        (made := Bucket(tmp_path, environment)).upload()
        yield made


def test_only_needed_shards_are_copied_and_only_once_and_in_private(bucket):
    assert bucket.read([2, 3]) == "2 3"
    (first,) = (before := bucket.copies())
    assert first.read_bytes() == next(bucket.home.glob("built/*-00001-*")).read_bytes()
    modes = [stat.S_IMODE(os.stat(path).st_mode) for path in (bucket.cache, first.parent, first)]
    assert modes == [0o700, 0o700, 0o600]
    (first.parent / ".left-by-a-killed-job.partial").touch()
    with ThreadPoolExecutor(2) as jobs:
        assert list(jobs.map(bucket.read, [range(6)] * 2)) == ["0 1 2 3 4 5"] * 2
    assert len(bucket.copies()) == 3 and before.items() <= bucket.copies().items()


def test_a_copy_follows_a_rebuilt_dataset_and_is_made_again_if_it_is_cut(bucket):
    bucket.read()
    bucket.upload(first=10)
    assert bucket.read() == "10 11 12 13 14 15" and len(bucket.copies()) == 3
    os.truncate(min(bucket.copies()), 99)
    assert bucket.read() == "10 11 12 13 14 15"


def test_a_download_with_a_wrong_byte_is_not_kept(bucket):
    flip_a_bit = (
        "import fsspec; store = fsspec.filesystem('gs'); plain = store.get_file\n"
        "def get_file(url, path, **options):\n"
        "    plain(url, path, **options)\n"
        "    if '-00002-' in url:\n"
        "        np.memmap(path)[100] ^= 1\n"
        "store.get_file = get_file"
    )
    assert "checksum" in bucket.read(before=flip_a_bit) and len(bucket.copies()) == 2
    assert bucket.read() == "0 1 2 3 4 5"


def test_nothing_is_copied_to_a_disk_that_is_too_small(bucket):
    said = bucket.read(before="shutil.disk_usage = lambda _: types.SimpleNamespace(free=1000)")
    assert "1.00 kB free" in said and "XDG_CACHE_HOME" in said and not bucket.copies()
