"""What every builder shares: the source's fingerprint, parallel writing, and each split's index."""

import abc
import dataclasses
import functools
import hashlib
import itertools
import pathlib
import shutil
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from maskpad_jax import jobs, labels
from maskpad_jax.errors import InputError, require_range
from maskpad_jax.faces import frames
from maskpad_jax.faces.frames import Frame
from maskpad_jax.fingerprints import stamp
from maskpad_jax.io import finding, pictures, storage, videos
from maskpad_jax.io.pictures import Picture
from maskpad_jax.jobs import log
from tfds_builders.examples import PLACEHOLDER, Example, Index
from tfds_builders.keyed import SOURCE_FILE, KeyedBuilder
from tfds_builders.listing import Listing, Sample

# TFDS holds a whole shard in memory, so this bounds a build's memory.
SHARD_BYTES = 128 * 2**20


class PictureBuilder(KeyedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Packages the pictures that a subclass lists."""

    CITATION: ClassVar[str] = ""

    def __init__(
        self,
        *,
        splits: tuple[str, ...] = labels.SPLITS,
        frames_per_video: int = videos.FRAMES_PER_VIDEO,
        **kwargs: Any,
    ) -> None:
        """Only the `splits` named are built."""
        require_range("data.frames_per_video", frames_per_video, 1)
        self.wanted, self._frames = splits, frames_per_video
        super().__init__(**kwargs)

    def read_source(self) -> str:
        listing = self.list_samples()
        # An empty split would build, and then could not be read.
        kept = {name: listing.splits[name] for name in self.wanted if listing.splits.get(name)}
        if not kept:
            raise InputError(f"{self.root} has no {' or '.join(self.wanted)} split.")
        self.listing = Listing(kept, listing.notes)
        self._columns = self.listing.columns()
        self._sizes: dict[str, int] = {}
        return self._fingerprint()

    @abc.abstractmethod
    def list_samples(self) -> Listing:
        """Reads the source's lists or folders, and raises `InputError` if they are wrong."""

    def own_features(self) -> dict[str, Any]:
        """Features that replace or join the text of a sample's fields. None removes one."""
        return {}

    def own_values(self, sample: Sample) -> dict[str, Any]:
        """The values of `own_features`."""
        return {}

    def other_files(self, sample: Sample) -> list[str]:
        """The files that `own_values` reads."""
        return []

    def load(self, sample: Sample) -> Picture:
        return pictures.read_picture(sample.file)

    def original(self, sample: Sample, picture: Picture) -> bytes:
        """The file itself if TFDS would decode it as we do, and otherwise a PNG of it."""
        data = b"" if finding.is_video(sample.file) else pictures.read_bytes(sample.file)
        is_plain_jpeg = data[6:10] == b"JFIF" and b"Exif\0" not in data and b"Adobe" not in data
        is_plain_png = data[1:4] == b"PNG" and data[24:26] == b"\x08\x02" and b"eXIf" not in data
        return data if is_plain_jpeg or is_plain_png else pictures.encode(picture)

    def _fingerprint(self) -> str:
        """Of the listing, and of every file's size and time."""
        sha = hashlib.sha256(repr(self.listing.notes).encode())
        if self._frames != videos.FRAMES_PER_VIDEO:
            sha.update(b"%d frames" % self._frames)
        for split, samples in self.listing.splits.items():
            for sample in samples:
                stamps = [stamp(file) for file in (sample.file, *self.other_files(sample))]
                self._sizes[sample.file] = stamps[0][0]
                sha.update(
                    ascii((split, sample.path, sample.label, sample.fields, stamps)).encode()
                )
            if not any(self._sizes[sample.file] for sample in samples):
                raise InputError(
                    f"None of the {len(samples):,} files of the {split} split is there. "
                    f"The first should be {samples[0].file}."
                )
        return sha.hexdigest()[:12]

    def _info(self) -> tfds.core.DatasetInfo:
        about = {"description": type(self).__doc__, "citation": self.CITATION}
        if not self.has_source:  # TFDS reads the features of a built dataset from its folder.
            return tfds.core.DatasetInfo(builder=self, disable_shuffling=True, **about)
        image: Any = tfds.features.Image(shape=(None, None, 3))
        if self.preparation:  # Raw bytes are read ten times as fast as PNG.
            side = self.preparation.preprocessing.image_size
            image = tfds.features.Tensor(shape=(side, side, 3), dtype=np.uint8, encoding="bytes")
        classes = labels.live_first(sample.label for sample in self.listing.samples())
        features = {name: tfds.features.Text() for name in ("path", "status", *self._columns)}
        features |= {"image": image, "label": tfds.features.ClassLabel(names=classes)}
        features |= self.own_features()
        return tfds.core.DatasetInfo(
            builder=self,
            **about,
            features=tfds.features.FeaturesDict(
                {k: v for k, v in features.items() if v is not None}
            ),
            supervised_keys=None if features["image"] is None else ("image", "label"),
            disable_shuffling=True,
        )

    def record_bytes(self, sample: Sample) -> int:
        """About how large a sample's records are."""
        is_video = finding.is_video(sample.file)
        each = 3 * 2**20 if is_video else self._sizes[sample.file]
        if self.preparation:
            each = 3 * self.preparation.preprocessing.image_size**2
        return (each + 500) * (self._frames if is_video else 1)

    def require_room(self, folder: pathlib.Path) -> None:
        needed = sum(map(self.record_bytes, self.listing.samples()))
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise InputError(
                f"The built dataset needs up to {storage.in_units(needed)}, and {folder} has "
                f"{storage.in_units(free)} free. Make room, or set TFDS_DATA_DIR to a larger disk."
            )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable]]:
        storage.write_json(
            self.data_path / SOURCE_FILE, {"root": str(self.root), "notes": self.listing.notes}
        )
        shards: dict[str, list[Callable]] = {}
        for split, samples in self.listing.splits.items():
            # Shards are written one after another, so they draw on one parallel stream.
            stream = self._records(split, samples)
            shard_of = np.cumsum([self.record_bytes(sample) for sample in samples]) // SHARD_BYTES
            lengths = np.unique(shard_of, return_counts=True)[1].tolist()
            shards[split] = [functools.partial(_take, stream, length) for length in lengths]
        return shards

    def _records(self, split: str, samples: list[Sample]) -> Iterator[list[dict[str, Any]]]:
        """Yields each sample's records, and writes the split's index before the last."""
        index = Index(self._columns)
        results = jobs.in_parallel(functools.partial(self._examples, split), samples)
        for done, examples in enumerate(jobs.progress(results, f"Building {split}", len(samples))):
            for example in examples:
                index.add(example)
            if done + 1 == len(samples):
                storage.write_whole(self.data_path / f"index-{split}.json", index.as_json())
            yield list(map(self._record, examples))

    def _record(self, example: Example) -> dict[str, Any]:
        sample = example.sample
        record = {name: sample.fields.get(name, "") for name in self._columns} | {
            "image": example.image,
            "label": sample.label or -1,
            "path": sample.path,
            "status": example.status,
            **self.own_values(sample),
        }
        # A file's name need not be valid UTF-8.
        return {
            name: value.encode(errors="backslashreplace")
            if isinstance(value, str) and name != "label"
            else value
            for name, value in record.items()
            if name in self.info.features
        }

    def _examples(self, split: str, sample: Sample) -> list[Example]:
        crop = self.preparation
        find = functools.partial(crop.main_face, sample.path) if crop else None
        if not finding.is_video(sample.file):
            return [
                self._example(split, sample, frames.of_picture(lambda: self.load(sample), find))
            ]
        examples = []
        for frame in frames.of_video(sample.file, find, self._frames):
            numbered = sample.fields | {"frame": str(frame.number or 0)}
            examples.append(
                self._example(split, dataclasses.replace(sample, fields=numbered), frame)
            )
        return examples

    def _example(self, split: str, sample: Sample, frame: Frame) -> Example:
        if frame.error:
            frame.error.raise_if_transient(sample.file)
        if self.preparation:
            return self.preparation.example(sample, frame, split)
        if frame.picture is not None:
            return Example(sample, self.original(sample, frame.picture))
        log.warning(f"{sample.path} is unreadable: {frame.error}")
        blank = pictures.encode(PLACEHOLDER)
        return Example(sample, blank, labels.UNREADABLE, problem=str(frame.error))


def _take(stream: Iterator[list], count: int) -> Iterator:
    """The records of the next `count` samples, numbered as TFDS wants them."""
    return enumerate(itertools.chain.from_iterable(itertools.islice(stream, count)))
