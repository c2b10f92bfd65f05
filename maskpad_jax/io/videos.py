"""The frames of a video, upright and in RGB.

Phones, browsers and editors all write files whose stated length is wrong, or that seek badly. So
frames are known by the times in their own packets, and every seek is checked.
"""

import bisect
import collections
import contextlib
import io
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from maskpad_jax import fingerprints
from maskpad_jax.errors import UnreadableError
from maskpad_jax.io import pictures
from maskpad_jax.io.pictures import Picture

if TYPE_CHECKING:
    import av

FRAMES_PER_VIDEO = 10  # as in HiFiMask
_4K = 4096 * 2304  # pixels

_OPTIONS = {
    # FFmpeg also reads playlists, which would have it open other files and URLs.
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf",
    "fflags": "+genpts",  # AVI and MPEG leave some times out.
}


def _av() -> Any:
    """FFmpeg's libraries are slow to load, and a picture needs none of them."""
    import av

    return av


@contextlib.contextmanager
def open_video(source: str | bytes) -> Iterator["Video"]:
    """Opens a path, or a file's content."""
    with contextlib.ExitStack() as stack:
        with pictures.file_errors():
            file = io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")  # noqa: SIM115
        stack.enter_context(file)
        yield Video(file, stack)


@contextlib.contextmanager
def _decoding(problem: str) -> Iterator[None]:
    with pictures.file_errors():
        try:
            yield
        except _av().FFmpegError:
            raise UnreadableError(problem) from None


class Video:
    """It serves one thread, and is quickest when frames are read in order."""

    def __init__(self, file: IO[bytes], stack: contextlib.ExitStack) -> None:
        self._file, self._containers = file, stack.enter_context(contextlib.ExitStack())
        shown, self._key_sizes = {}, {}
        samples = bytearray()
        with _decoding("not a video that we read, or a damaged one"):
            self._rewind()
            for count, packet in enumerate(self._packets()):
                if packet.size and count.bit_count() < 2:
                    samples += packet
                if packet.size and not packet.is_discard:  # An editor hides what it trims.
                    shown[packet.pts] = packet.duration or 0
                if packet.is_keyframe:
                    self._key_sizes[packet.pts] = packet.size
        if not shown or None in shown:
            raise UnreadableError("the video has no frames, or they have no times")
        self._times, self._keys = sorted(shown), sorted(self._key_sizes.keys() - {None})
        # Of packets 0, 1, 2, 4, 8 and so on, so that it is the same whichever frames are read.
        self.digest = fingerprints.of_picture(samples)
        self._end = self._times[-1] + shown[self._times[-1]]
        self._frames: Iterator[Any] = iter(())
        self._recent: collections.deque[Any] = collections.deque(maxlen=2)
        # `_frames` refers back to this, which would keep the decoder's buffers until a collection.
        stack.callback(delattr, self, "_frames")

    def __len__(self) -> int:
        return len(self._times)

    @property
    def seconds(self) -> float:
        return float((self._end - self._times[0]) * self._stream.time_base)

    def sample(self, count: int) -> list[list[int]]:
        """For each equal part of the time, the frame in its middle and then that one's neighbours.

        No frame is given twice, so a short video has fewer parts.
        """
        count, start = min(count, len(self)), self._times[0]
        middles = [-2]
        for part in range(count):
            time = start + (2 * part + 1) * (self._end - start) // (2 * count)
            on_show = bisect.bisect_right(self._times, time) - 1
            middles.append(min(max(on_show, middles[-1] + 1), len(self) - count + part))
        middles.append(len(self))
        return [
            [middle, *[middle + 1] * (middle + 1 < after), *[middle - 1] * (middle - 2 > before)]
            for before, middle, after in zip(middles, middles[1:], middles[2:], strict=False)
        ]

    def read(self, number: int) -> Picture:
        problem = f"the video is truncated or damaged at frame {number}"
        with _decoding(problem):
            if not (frame := self._decode(self._times[number])):
                raise UnreadableError(problem)
            pixels = frame.to_ndarray(format="rgb24")
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    def _decode(self, time: int) -> "av.VideoFrame | None":
        if known := [frame for frame in self._recent if frame.pts == time]:
            return known[0]
        key = bisect.bisect_right(self._keys, time) - 1
        start = self._keys[key] if key >= 0 else self._times[0]
        if not (self._recent and start <= self._recent[-1].pts < time):
            self._recent.clear()
            self._frames = (frame for packet in self._from(key, time) for frame in packet.decode())
        try:
            for frame in self._frames:
                self._recent.append(frame)
                if frame.pts >= time:
                    return frame
        except _av().FFmpegError:
            self._recent.clear()  # so that the next read starts afresh
            raise
        return None

    def _from(self, key: int, time: int) -> Iterator[Any]:
        """The packets from a key frame at or before `time`. A seek that lands late goes further."""
        for earlier in (key, key - 1, key - 4):
            if earlier <= 0:
                break
            with contextlib.suppress(_av().FFmpegError):
                self._container.seek(self._keys[earlier], stream=self._stream)
            packets = self._packets()
            first = next((packet for packet in packets if packet.is_keyframe), None)
            # After a seek, MPEG's packets may come with other times than they had before it.
            if first and self._key_sizes.get(first.pts) == first.size and first.pts <= time:
                yield first
                yield from packets
                return
        self._rewind()
        yield from self._packets()

    def _rewind(self) -> None:
        self._containers.close()
        self._file.seek(0)
        # PyAV 18, the last for Python 3.11, refuses a title that is not UTF-8 unless it is told so.
        lenient = {"metadata_errors": "ignore"} if _av().__version__.startswith("18.") else {}
        container = _av().open(self._file, "r", container_options=_OPTIONS, **lenient)
        self._container = self._containers.enter_context(container)
        self._stream: Any = container.streams.best("video")
        if not (codec := self._stream and self._stream.codec_context):
            raise UnreadableError("there is no video in it, or its codec is not supported")
        self.size: tuple[int, int] = codec.width, codec.height  # type: ignore[attr-defined]
        pictures.require_size(*self.size)
        # A call's frames change size as it goes, but may not use that to get round the limit.
        codec.options = {"max_pixels": str(max(2 * self.size[0] * self.size[1], _4K))}
        codec.thread_type = "AUTO"  # type: ignore[assignment]

    def _packets(self) -> Iterator[Any]:
        for packet in self._container.demux(self._stream):
            if packet.pts is None:
                packet.pts = packet.dts
            yield packet
