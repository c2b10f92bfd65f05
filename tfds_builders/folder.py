"""Pictures and videos in class folders, listed in a CSV, or named by a layout's pattern."""

import collections
import dataclasses
import os
import unicodedata
from collections.abc import Iterator
from typing import Any

from maskpad_jax import labels
from maskpad_jax.errors import InputError, first_few
from maskpad_jax.io import finding, tables
from tfds_builders import folder_tree, released_split, splitting
from tfds_builders.base import PictureBuilder
from tfds_builders.layout import Layout
from tfds_builders.listing import Listing, Sample, field_name, layout_error
from tfds_builders.public import LAYOUTS

NO_SPLIT = "No split was given"
SHARES = {"train": 0.7, "dev": 0.15, "test": 0.15}

Splits = dict[str, list[Sample]]


class Folder(PictureBuilder):
    """Pictures and videos of live faces and of attacks, from folders or from a CSV manifest."""

    CONFIGS = (
        "default",
        *LAYOUTS,
        *(f"{name}.{protocol}" for name, own in LAYOUTS.items() for protocol in own.protocols),
    )
    HOW_TO_GET = (
        "Give a folder with a subfolder for each class, a CSV, or with data.layout the unpacked "
        "dataset, as --config.data.root."
    )

    def __init__(
        self,
        *,
        live: str | tuple[str, ...] = (),
        pattern: str = "",
        divide_into: tuple[str, ...] = labels.SPLITS,
        as_released: bool = False,
        **kwargs: Any,
    ) -> None:
        """`live` names the live classes, besides live, real, genuine and bona fide.

        `pattern` is a `Layout`'s. A source that gives no split is divided into `divide_into`.
        """
        self._live = (live,) if isinstance(live, str) and live else tuple(live)
        self._pattern, self._divide_into, self._as_released = pattern, divide_into, as_released
        super().__init__(**kwargs)

    @property
    def manual_name(self) -> str:
        return self.name if self.protocol == "default" else self.protocol.partition(".")[0]

    def _layout(self) -> Layout | None:
        if self.protocol == "default":
            return Layout(self._pattern) if self._pattern and not self._as_released else None
        if self._pattern or self._live:
            raise InputError(
                "A layout has its own pattern and labels, so data.layout cannot be given with "
                "data.pattern or data.live."
            )
        return LAYOUTS[self.protocol.partition(".")[0]]

    def list_samples(self) -> Listing:
        layout, notes = self._layout(), list[str]()
        is_tree = self.root.is_dir() and not layout
        if layout:
            found, notes = layout.read(self.root, self.protocol.partition(".")[2])
        elif is_tree:
            found = list(folder_tree.walk(self.root, self._live))
        else:
            found = list(self._read_manifest())
        if not found:
            problem = " ".join(["There are no pictures here.", *notes])
            raise layout_error(self.root, problem, layout.tree if layout else folder_tree.TREE)
        classes = {sample.label for _, sample in found}
        if is_tree and len(classes) == 1 and "train" in self._divide_into:
            problem = f"Training needs two classes, but everything is in {classes.pop()}."
            raise layout_error(self.root, problem, folder_tree.TREE)
        names = labels.class_names(classes, self._live, "--config.data.live")
        subjects = [sample.fields.get("subject", "") for _, sample in found]
        if not self._as_released:
            subjects = labels.one_spelling(subjects)
        splits: Splits = collections.defaultdict(list)
        for (split, sample), subject in zip(found, subjects, strict=True):
            fields = sample.fields | ({"subject": subject} if subject else {})
            if finding.is_video(sample.file):
                fields |= {"video": fields.get("video") or sample.path, "frame": ""}
            splits[split].append(
                dataclasses.replace(sample, label=names[sample.label], fields=fields)
            )
        listing = self._complete(dict(splits))
        return Listing(listing.splits, notes + listing.notes)

    def _read_manifest(self) -> Iterator[tuple[str, Sample]]:
        table = tables.read_table(self.root, ["path", "label"])
        extra = [name for name in table.columns if name not in ("path", "label", "split")]
        has_splits = any(table["split"])
        first_row: dict[str, int] = {}
        rows = zip(table.paths(), table["label"], table["split"], strict=True)
        for row, (path, label, split_name) in enumerate(rows):
            file = _as_on_disk(os.path.normpath(self.root.parent / path))
            split = split_name and labels.split_named(split_name)
            if not path:
                raise table.error(row, "the path is empty.")
            if (first := first_row.setdefault(file, row)) != row:
                raise table.error(row, f"{path} is also on line {table.lines[first]}.")
            if split is None:
                raise table.error(row, f"the split is {split_name!r}; use train, dev or test.")
            if not label and has_splits and split != "test":
                raise table.error(row, "the label is empty, which only test rows may be.")
            fields = {field_name(name): table.columns[name][row] for name in extra}
            yield split, Sample(path, file, label, fields)

    def _complete(self, splits: Splits) -> Listing:
        """Makes the splits that the source does not give, and says so."""
        if set(splits) == {""}:
            if len(self._divide_into) == 1:
                return Listing({"test": splits[""]}, [f"{NO_SPLIT}, so every sample is test."])
            return self._divide(
                {}, splits[""], self._divide_into, f"{NO_SPLIT}, so the samples were"
            )
        if rest := splits.pop("", None):
            return self._place_the_rest(splits, rest)
        if "train" in splits and "dev" not in splits:
            reason = "No dev split was given, so train was"
            return self._divide(splits, splits.pop("train"), ("train", "dev"), reason)
        return Listing(splits)

    def _place_the_rest(self, splits: Splits, rest: list[Sample]) -> Listing:
        """A row without a split follows its person's other rows, or else fills an unused split."""
        unused = [name for name in labels.SPLITS if name not in splits]
        home = {
            splitting.person_of(s): name for name in labels.SPLITS for s in splits.get(name, ())
        }
        strangers: list[Sample] = []
        for sample in rest:
            splits.get(home.get(splitting.person_of(sample), ""), strangers).append(sample)
        into = tuple(dict.fromkeys(["train"] * ("test" in splits) + unused))
        reason = f"{len(rest):,} rows have no split, so they were"
        if followed := len(rest) - len(strangers):
            reason = f"{followed:,} rows without a split joined their person's. The others were"
        return self._divide(splits, strangers, into, reason)

    def _divide(
        self, splits: Splits, samples: list[Sample], into: tuple[str, ...], reason: str
    ) -> Listing:
        shares = {name: SHARES[name] for name in into}
        if self._as_released:
            parts, borrowed = released_split.divide(samples, shares), list[str]()
        else:
            parts, borrowed = splitting.divide(samples, shares)
        kinds = {splitting.person_of(sample)[0] for sample in samples}
        how = " and ".join(kind for kind in ("subject", "video", "picture") if kind in kinds)
        sizes = ", ".join(f"{split} {len(part):,}" for split, part in parts.items())
        if subjects := sorted({s.fields.get("subject", "") for s in samples} - {""}):
            sizes += f". The subjects are {first_few(subjects, 3)}"
        notes = [f"{reason} divided by {how or 'subject'}: {sizes}."]
        if borrowed:
            notes.append(
                f"With so few people a split lacked a class, so it borrowed those named "
                f"{first_few(borrowed)}, "
                "who may move when more are added. Give a split of your own to fix them in place."
            )
        joined = {name: splits.get(name, []) + parts.get(name, []) for name in labels.SPLITS}
        return Listing(joined, notes)


def _as_on_disk(file: str) -> str:
    """A Mac's list may write `ë` as two characters where this disk has one, or the reverse."""
    if file.isascii():
        return file
    spellings = (file, *(unicodedata.normalize(form, file) for form in ("NFC", "NFD")))
    return next(filter(os.path.exists, spellings), file)
