"""Reading crops from a built dataset's shards, always on this host's disk.

From a bucket, array_record would make a request for every record.
"""

import bisect
import dataclasses
import fnmatch
import functools
import itertools
import resource
import threading
from collections.abc import Sequence

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader
from etils import epath
from tensorflow_datasets.proto import tf_example_pb2

from maskpad_jax.errors import DamagedError
from maskpad_jax.io import copies, storage
from maskpad_jax.io.pictures import Picture

# A quarter of what the process may open. Opening a shard again costs half as much as one read.
_MOST_OPEN = min(4096, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
_listing = threading.Lock()


class Shards:
    """The files of one split, with `lengths` records in each."""

    def __init__(self, folder: epath.Path, split: str, lengths: Sequence[int]) -> None:
        self._folder, self._split = folder, split
        self._starts = [0, *itertools.accumulate(lengths)]
        self._files: Sequence[str | copies.Copy] = []

    def pixels(self, record: int) -> bytes:
        shard = bisect.bisect_right(self._starts, record) - 1
        reader = _reader(self, shard)
        try:
            (content,) = reader.read([record - self._starts[shard]])
        except (RuntimeError, ValueError, IndexError) as error:
            raise self._damaged(error) from None
        # Three times as fast as TFDS's decoding, which also parses the features that we skip.
        return (
            tf_example_pb2.Example.FromString(content).features.feature["image"].bytes_list.value[0]
        )

    def copies_for(self, records: np.ndarray) -> list[copies.Copy]:
        """What must be copied from a bucket to read these."""
        shards = np.unique(np.searchsorted(self._starts, records, "right") - 1)
        return [file for i in shards if isinstance(file := self._listed()[i], copies.Copy)]

    def open(self, shard: int) -> ArrayRecordReader:
        if isinstance(file := self._listed()[shard], copies.Copy):
            copies.make([file])
            file = str(file.path)
        # Reads are at random, so reading ahead is wasted.
        options = "readahead_buffer_size:0,max_parallelism:0"
        reader = ArrayRecordReader(file, options, file_reader_buffer_size=2**15)
        try:
            if not reader.ok():
                reader.close()  # Only this says what is wrong.
        except RuntimeError as error:
            raise self._damaged(error) from None
        if reader.num_records() != self._starts[shard + 1] - self._starts[shard]:
            raise self._damaged(f"{file} has the wrong number of records")
        return reader

    def _listed(self) -> Sequence[str | copies.Copy]:
        with _listing:
            self._files = self._files or self._list()
        if len(self._files) != len(self._starts) - 1:
            raise self._damaged(f"{len(self._files)} are there, of {len(self._starts) - 1}")
        return self._files

    def _list(self) -> Sequence[str | copies.Copy]:
        pattern = f"*-{self._split}.array_record-*"
        if not storage.is_remote(self._folder):
            return sorted(map(str, self._folder.glob(pattern)))
        found = {copy.url.rpartition("/")[2]: copy for copy in copies.listed(self._folder)}
        return [found[name] for name in sorted(fnmatch.filter(found, pattern))]

    def _damaged(self, reason: object) -> DamagedError:
        advice = how_to_rebuild(self._folder)
        if storage.is_remote(self._folder):
            copy = copies.folder_for(self._folder)
            advice = f"Delete this host's copy, {copy}, and try again. {advice}"
        return DamagedError(
            f"Cannot read the {self._split} shards in {self._folder} ({reason}). {advice}"
        )


# A reader that drops out closes its file as soon as no thread is reading from it.
_reader = functools.lru_cache(_MOST_OPEN)(Shards.open)


@dataclasses.dataclass(frozen=True)
class Crops:
    """A split's crops by row, without its text, of which each input worker would hold a copy."""

    image_size: int
    shards: np.ndarray
    record: np.ndarray

    def __getitem__(self, row: int) -> Picture:
        pixels = self.shards[row].pixels(int(self.record[row]))
        return np.frombuffer(pixels, np.uint8).reshape(self.image_size, self.image_size, 3)

    def blank(self, count: int) -> np.ndarray:
        return np.zeros((count, self.image_size, self.image_size, 3), np.uint8)

    def fetched(self) -> "Crops":
        """Copies what they need from a bucket in parallel. Otherwise each shard comes when read."""
        copies.make(
            copy
            for shards in dict.fromkeys(self.shards)
            for copy in shards.copies_for(self.record[self.shards == shards])
        )
        return self


def how_to_rebuild(folder: epath.Path) -> str:
    return f"To build it again, delete {folder} and run the command with --config.data.root."
