"""A built dataset of face crops, opened for reading."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from maskpad_jax import labels
from maskpad_jax.data import sources
from maskpad_jax.data.shards import Crops, Shards, how_to_rebuild
from maskpad_jax.io import storage
from maskpad_jax.io.pictures import Picture
from maskpad_jax.metrics.score_file import factorise, text_column
from tfds_builders.folder import NO_SPLIT
from tfds_builders.keyed import INFO_FILE, SOURCE_FILE


@dataclasses.dataclass(frozen=True)
class Split:
    """What is known about each sample, by column, and the crops by index."""

    name: str
    image_size: int
    fields: dict[str, np.ndarray]  # `subject`, `video` and whatever else is known
    path: np.ndarray
    label: np.ndarray
    status: np.ndarray
    problem: np.ndarray
    # These are empty or NaN where there is no face. Version 1.0.0 has only the first.
    confidence: Float[np.ndarray, " rows"]
    content: np.ndarray  # the digest of the picture, or of the video that it is from
    box: Float[np.ndarray, "rows 4"]
    picture_size: Float[np.ndarray, "rows 2"]
    colour: Float[np.ndarray, " rows"]
    is_precropped: np.ndarray  # in a source with no detector, beside others that may have one
    # Where each row's pixels are:
    shards: np.ndarray
    record: np.ndarray

    @classmethod
    def of(cls, shards: Shards, name: str, image_size: int, index: dict[str, Any]) -> "Split":
        count = len(index["path"])
        faces = index.get("faces") or dict.fromkeys(
            ("content", "box", "picture_size", "colour"), [None] * count
        )
        return cls(
            name,
            image_size,
            {field: text_column(cells) for field, cells in index["fields"].items() if any(cells)},
            path=text_column(index["path"]),
            label=text_column(index["label"]),
            status=text_column(index["status"]),
            problem=text_column(index["problem"]),
            confidence=np.array(index["confidence"], float),
            content=text_column([content or "" for content in faces["content"]]),
            box=np.array([box or [np.nan] * 4 for box in faces["box"]], float),
            picture_size=np.array([size or [np.nan] * 2 for size in faces["picture_size"]], float),
            colour=np.array(faces["colour"], float),
            is_precropped=np.zeros(count, bool),
            shards=np.full(count, shards),
            record=np.arange(count),
        )

    @classmethod
    def joined(cls, name: str, parts: Sequence["Split"]) -> "Split":
        fields = dict.fromkeys(field for part in parts for field in part.fields)
        return cls(
            name,
            parts[0].image_size,
            {field: np.concatenate([part.field(field) for part in parts]) for field in fields},
            **{
                c: np.concatenate([getattr(part, c) for part in parts]) for c in parts[0]._columns()
            },
        )

    def as_part_of(self, source: str, detector: str) -> "Split":
        """With the source's name before every other, since each dataset has a subject 1."""

        def prefixed(cells: np.ndarray) -> np.ndarray:
            return text_column([cell and f"{source}/{cell}" for cell in cells])

        renamed = {"subject": "subject", "video": "video", "source": "subsource"}
        fields = self.fields | {
            new: prefixed(self.fields[old]) for old, new in renamed.items() if old in self.fields
        }
        return dataclasses.replace(
            self,
            fields=fields | {"source": text_column([source] * len(self))},
            path=prefixed(self.path),
            is_precropped=np.full(len(self), detector == "none"),
        )

    def take(self, rows: np.ndarray) -> "Split":
        fields = {field: cells[rows] for field, cells in self.fields.items()}
        columns: Any = {name: column[rows] for name, column in self._columns().items()}
        return dataclasses.replace(self, fields=fields, **columns)

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def field(self, name: str) -> np.ndarray:
        return self.fields.get(name, text_column([""] * len(self)))

    def people(self) -> np.ndarray:
        """A number for each row, which the rows of one person share."""
        known = zip(self.field("subject"), self.field("video"), self.path, strict=True)
        return factorise(labels.person(*row) for row in known)[1]

    def __len__(self) -> int:
        return len(self.path)

    @property
    def crops(self) -> Crops:
        return Crops(self.image_size, self.shards, self.record)

    def __getitem__(self, row: int) -> Picture:
        return self.crops[row]


@dataclasses.dataclass(frozen=True)
class Dataset:
    folder: epath.Path
    splits: dict[str, Split]
    notes: list[str]  # what a reader of results must know
    # Each split's content as it was built. It stays the same when the source is copied.
    digests: dict[str, str]
    sources: tuple[str, ...] = ()  # their names, if it joins several

    @classmethod
    def open(cls, path: storage.PathLike, wanted: tuple[str, ...] = labels.SPLITS) -> "Dataset":
        folder = storage.locate(path)
        if listed := sources.read_list(folder):
            return cls._joined(folder, listed, wanted)
        image = read(folder, "features.json")["featuresDict"]["features"]["image"]
        size = int(image["tensor"]["shape"]["dimensions"][0])
        splits, digests = {}, {}
        lengths = _shard_lengths(folder)
        for name in [name for name in wanted if name in lengths]:
            index = read(folder, f"index-{name}.json")
            splits[name] = Split.of(Shards(folder, name, lengths[name]), name, size, index)
            index.pop("faces", None)  # The pixels' checksum covers them.
            digests[name] = hashlib.sha256(json.dumps(index).encode()).hexdigest()[:12]
        return cls(folder, splits, read(folder, SOURCE_FILE)["notes"], digests)

    @classmethod
    def _joined(
        cls, folder: epath.Path, listed: dict[str, tuple[epath.Path, str]], wanted: tuple[str, ...]
    ) -> "Dataset":
        parts: dict[str, list[Split]] = {name: [] for name in wanted}
        notes, digests = [], {}
        for source, (built, detector) in listed.items():
            own = cls.open(built, wanted)
            for name, split in own.splits.items():
                parts[name].append(split.as_part_of(source, detector))
                digests[f"{source}.{name}"] = own.digests[name]
            notes += [f"{source}: {note}" for note in own.notes]
        splits = {name: Split.joined(name, own) for name, own in parts.items() if own}
        return cls(folder, splits, notes, digests, tuple(listed))

    @property
    def name(self) -> str:
        """The builder or layout with its protocol, such as `hifimask/p3`, or the sources."""
        if self.sources:
            return " + ".join(self.sources)
        builder, config = self.folder.parent.parent.name, self.folder.parent.name.split("-")[0]
        if builder == "folder" and config != "default":
            return config.replace(".", "/", 1)
        return f"{builder}/{config}".removesuffix("/default")

    @property
    def title(self) -> str:
        """What its user calls it."""
        if self.sources or not self.is_users_own:
            return self.name
        return epath.Path(read(self.folder, SOURCE_FILE)["root"]).name

    @property
    def is_users_own(self) -> bool:
        """A published protocol is followed as it stands. A user's own data or mix is corrected."""
        return bool(self.sources) or self.name == "folder"

    def was_unsplit(self) -> np.ndarray:
        """For each of `rows()`, whether its source gave no split, so that we made one."""
        rows = self.rows()
        if not self.sources:
            return np.full(len(rows), any(note.startswith(NO_SPLIT) for note in self.notes))
        notes = (note.partition(": ") for note in self.notes)
        unsplit = [source for source, _, note in notes if note.startswith(NO_SPLIT)]
        return np.isin(rows.field("source"), text_column(unsplit))

    def rows(self, *names: str) -> Split:
        """These splits, or all of them, one after another."""
        return Split.joined(
            "", [s for name, s in self.splits.items() if name in names or not names]
        )

    def sides(self) -> np.ndarray:
        """The split of each of `rows()`."""
        return np.repeat(text_column(list(self.splits)), list(map(len, self.splits.values())))

    def regrouped(self, sides: np.ndarray, *notes: str) -> "Dataset":
        """With each of `rows()` in the split that `sides` names, or left out if it names none."""
        rows = self.rows()
        splits = {
            name: dataclasses.replace(rows.take(sides == name), name=name)
            for name in labels.SPLITS
            if (sides == name).any()
        }
        return dataclasses.replace(self, splits=splits).noting(*notes)

    def noting(self, *notes: str) -> "Dataset":
        return dataclasses.replace(self, notes=[*self.notes, *notes])


def read(folder: epath.Path, name: str) -> Any:
    return storage.read_json(folder / name, advice=how_to_rebuild(folder))


def split_names(folder: epath.Path) -> list[str]:
    return list(_shard_lengths(folder))


def _shard_lengths(folder: epath.Path) -> dict[str, list[int]]:
    splits = read(folder, INFO_FILE)["splits"]
    return {split["name"]: list(map(int, split["shardLengths"])) for split in splits}
