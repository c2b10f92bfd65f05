"""Pictures and videos in, decisions out."""

import dataclasses
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, overload

import numpy as np

from maskpad_jax import forks, jobs
from maskpad_jax.errors import InputError, require_range
from maskpad_jax.faces import detection
from maskpad_jax.faces.detection import Face
from maskpad_jax.faces.frames import Frame
from maskpad_jax.inference import inputs, loading
from maskpad_jax.inference.inputs import Input, Source
from maskpad_jax.inference.predictions import FrameResult, pooled
from maskpad_jax.inference.predictions import Prediction as Prediction
from maskpad_jax.inference.scorer import Scorer, score_name
from maskpad_jax.inference.watching import Watch
from maskpad_jax.io import pictures, storage, videos
from maskpad_jax.io.pictures import Picture
from maskpad_jax.jobs import log
from maskpad_jax.labels import NO_FACE, OK, UNDECIDED, UNREADABLE
from maskpad_jax.model.model_file import Model

_Results = Iterator[tuple[FrameResult, list[Prediction]]]


class Predictor:
    """A trained model with its face detector. Any number of threads may share one."""

    def __init__(
        self, model: Model, detector: str | None = None, scorer: Scorer | None = None
    ) -> None:
        self.model, self._limits, self._pid = model, model.limits_in_force(), os.getpid()
        self.thresholds = model.require_thresholds()
        self.threshold = self.thresholds.frame
        detector = model.preprocessing.choose_detector(detector)
        self._detect, self.detector = detection.open_detector(detector), detection.kind_of(detector)
        if self.detector == "none" != model.preprocessing.detector:
            log.warning(
                "Without a detector, framing is not checked. These scores mean nothing unless each "
                f"picture is {model.preprocessing.crop_scale:g} times its face, as in training."
            )
        self._crop = dataclasses.replace(model.preprocessing, detector=self.detector)
        self._scorer = scorer or loading.scorer_for(model)
        self._score_name = score_name(self._scorer.head, model.score)

    @classmethod
    def load(
        cls, model: storage.PathLike, detector: str | None = None, precision: str = "auto"
    ) -> "Predictor":
        opened = loading.open_model(model)
        opened.require_thresholds()
        return cls(opened, detector, loading.scorer_for(opened, precision=precision))

    def __reduce__(self) -> NoReturn:
        raise InputError(f"A loaded model cannot be sent to another process. {forks.ADVICE}")

    @overload
    def predict(self, images: Source) -> Any: ...
    @overload
    def predict(self, images: Iterable[Source]) -> list[Prediction]: ...

    def predict(self, images: Source | Iterable[Source]) -> Prediction | list[Prediction]:
        """One result for one input, and a list for many: the main face's, or a video's as a whole.

        An input is a path, a file that is open or its bytes, a Pillow image, or a uint8 array in
        grey, RGB or RGBA. A folder, or an array with four axes, is many.
        """
        results = self._results(images, False, videos.FRAMES_PER_VIDEO, False, may_wait=True)
        found = [p for r, video in results for p in r.predictions + video if p.frame is None]
        return found[0] if inputs.is_one(images) else found

    def stream(
        self,
        images: Source | Iterable[Source],
        all_faces: bool = False,
        frames: int = videos.FRAMES_PER_VIDEO,
    ) -> Iterator[Prediction]:
        """Every result as it is ready, in order. A video ends with its pooled result.

        A generator is read on another thread, so that no result waits for an input yet to come.
        """
        for result, video in self.results(images, all_faces, frames):
            yield from result.predictions + video

    def watch(
        self, frames: Source | Iterable[Source], known: Watch | None = None
    ) -> Iterator[Prediction]:
        """Answers each frame before it asks for the next, from the latest frames of one face.

        A video gives all of its frames. `known` goes on from an earlier call that was given it.
        """
        forks.require_process(self._pid)
        known = known or Watch(self.thresholds)
        for given in inputs.each(frames):
            for result in self._look(given, known.choose, sys.maxsize):
                self._score([result])
                yield known.answer(result)

    def results(
        self, images: Source | Iterable[Source], all_faces: bool, frames: int, jpegs: bool = False
    ) -> _Results:
        """`stream` by frame. Beside a video's last frame is the pooled result."""
        return self._results(images, all_faces, frames, jpegs, inputs.is_at_hand(images))

    def _results(
        self, images: Any, all_faces: bool, frames: int, jpegs: bool, may_wait: bool
    ) -> _Results:
        """Waiting for whole batches is a little quicker, and rounds the same way every time."""
        forks.require_process(self._pid)
        require_range("frames", frames, 1)

        def look(given: Input) -> list[FrameResult]:
            choose = list if all_faces else lambda faces: faces[:1]
            results = list(self._look(given, choose, frames, all_faces, jpegs))
            results[-1].ends_video = results[-1].predictions[0].frame is not None
            return results

        size, given = self._scorer.batch_size, inputs.each(images)
        groups: Iterable[Iterable[list[FrameResult]]]
        if inputs.is_one(images):
            groups = [map(look, given)]
        else:
            groups = (
                [jobs.in_parallel(look, given)]
                if may_wait
                else jobs.as_they_come(look, given, size)
            )
        video: list[Prediction] = []
        for group in groups:
            for batch in jobs.in_batches(itertools.chain.from_iterable(group), size):
                self._score(batch)
                for result in batch:
                    main = result.predictions[0]
                    video = [*video, main] if main.frame is not None else []
                    yield result, [pooled(video, self.thresholds)] if result.ends_video else []
                    video = [] if result.ends_video else video

    def _look(
        self,
        given: Input,
        choose: Callable[[list[Face]], list[Face]],
        per_video: int,
        every_face: bool = False,
        jpegs: bool = False,
    ) -> Iterator[FrameResult]:
        def find(picture: Picture, number: int | None) -> list[Face]:
            return choose(self._detect(picture, given.path, number, every_face))

        return (self._unscored(given.path, frame, jpegs) for frame in given.frames(find, per_video))

    def _unscored(self, path: str, frame: Frame, jpegs: bool) -> FrameResult:
        """A face's decision is its status for now."""
        row = functools.partial(Prediction, path, frame.number, None)
        if (picture := frame.picture) is None:
            return FrameResult([row(UNREADABLE, None, str(frame.error))], [])
        result = FrameResult([], [], pictures.encode(picture, ".jpg") if jpegs else b"")
        for crop in self._crop.crops(picture, frame.faces):
            if crop.face:
                box, size = np.array([crop.face.box], float), np.array([picture.shape[1::-1]])
                side, framing = (measure.item() for measure in self._crop.measure(box, size))
                problem = self._limits.problem(side, framing, crop.colour)
                result.predictions.append(row(UNDECIDED if problem else OK, crop.face.box, problem))
                result.crops.append(crop.pixels)
        result.predictions = result.predictions or [row(NO_FACE)]
        return result

    def _score(self, batch: list[FrameResult]) -> None:
        if not (with_faces := [result for result in batch if result.crops]):
            return
        crops = np.stack([crop for result in with_faces for crop in result.crops])
        scores = np.asarray(self._scorer.score(crops).scores[self._score_name], float)
        statuses = np.array([row.decision for result in with_faces for row in result.predictions])
        decided = zip(
            scores.tolist(), self.thresholds.decide(statuses, scores).tolist(), strict=True
        )
        for result in with_faces:
            result.predictions = [
                dataclasses.replace(row, score=score, decision=decision)
                for row, (score, decision) in zip(result.predictions, decided, strict=False)
            ]
