import gc
import struct
import weakref

import av
import numpy as np
import pytest

from maskpad_jax.io import videos
from tests import support
from tests.io.test_pictures import RED_OVER_BLUE, assert_looks_like
from tests.support import frames_of, save_video

H264 = {"codec": "libx264", "options": {"g": "12", "bf": "3", "x264-params": "open-gop=1"}}


def counting(count):
    """Each frame shows its number in eight black or white bars."""
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1)
    return list(np.broadcast_to(255 * bits.repeat(16, 1)[:, None, :, None], (count, 32, 128, 3)))


def number_on(picture):
    return int(np.packbits(picture[16, 8::16, 1] > 127)[0])


@pytest.mark.parametrize(("name", "settings"), [
    ("a.mp4", H264),
    ("a.mkv", H264),
    ("fragments.mp4", H264 | {"movflags": "frag_keyframe+empty_moov"}),
    ("no_length_or_index.webm", {"codec": "libvpx", "options": {"g": "12"}, "live": "1"}),
    ("a.avi", {"options": {"bf": "2"}}),
    ("a.mpg", {"codec": "mpeg2video", "options": {"bf": "2"}}),
    ("a.wmv", {"codec": "wmv2"}),
])  # fmt: skip
def test_the_frames_are_spread_and_are_the_ones_named(tmp_path, name, settings):
    file = save_video(tmp_path / name, counting(100), **settings)
    for source in (file, file.read_bytes()):
        found = [(frame.number, number_on(frame.picture)) for frame in frames_of(source)]
        assert found == [(number, number) for number in range(5, 100, 10)]
    with videos.open_video(str(file)) as video:
        order = np.random.default_rng(0).permutation(100).tolist()
        assert [number_on(video.read(number)) for number in order] == order


def test_a_closed_video_is_freed_without_a_collection(tmp_path, request):
    file = save_video(tmp_path / "a.mp4", counting(20), **H264)
    request.addfinalizer(gc.enable)
    gc.disable()
    with videos.open_video(str(file)) as video:
        video.read(3)
    video = weakref.ref(video)
    assert video() is None


def test_frames_that_an_editor_trimmed_are_not_counted(tmp_path):
    file = save_video(tmp_path / "a.mp4", counting(60), range(-40, 20), **H264)
    found = [(frame.number, number_on(frame.picture)) for frame in frames_of(file)]
    assert found == [(number, 40 + number) for number in range(1, 20, 2)]


def test_a_longer_sound_track_moves_no_frame(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        video, sound = (
            container.add_stream("mpeg4", 10),
            container.add_stream("pcm_s16le", 8000, layout="mono"),
        )
        video.codec_context.width, video.codec_context.height = 128, 32
        for picture in counting(20):
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture.copy())))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 80_000), np.int16), layout="mono")
        silence.sample_rate = 8000
        container.mux([*video.encode(), *sound.encode(silence), *sound.encode()])
    assert [number_on(f.picture) for f in frames_of(tmp_path / "a.mkv")] == list(range(1, 20, 2))


def test_a_varying_rate_is_sampled_by_time(tmp_path):
    times = [*range(50), *range(50, 100, 10), 99]  # half of the time holds nearly all the frames
    file = save_video(tmp_path / "a.mkv", counting(56), times)
    assert [number_on(f.picture) for f in frames_of(file)] == [5, 15, 25, 35, 45, *range(50, 55)]


@pytest.mark.parametrize("length", [1, 3, 10, 11, 20, 29])
def test_no_frame_is_a_sample_or_a_neighbour_twice(tmp_path, length):
    with videos.open_video(str(save_video(tmp_path / "a.mp4", counting(length)))) as video:
        parts = video.sample(10)
    numbers = [number for part in parts for number in part]
    assert len(parts) == min(10, length) and len(set(numbers) & set(range(length))) == len(numbers)


def test_a_phone_video_is_turned_upright(tmp_path):
    file = save_video(tmp_path / "clip.MOV", [np.rot90(RED_OVER_BLUE)] * 3)
    content = bytearray(file.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 2**16, 0, -(2**16), 0)  # a quarter turn
    assert_looks_like(frames_of(bytes(content))[1].picture, RED_OVER_BLUE)


def test_a_playlist_or_a_picture_is_not_a_video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_video(tmp_path / "other.mp4", counting(3))
    for content in (
        b"ffconcat version 1.0\nfile other.mp4\n",
        support.save(tmp_path / "a.png").read_bytes(),
    ):
        (frame,) = frames_of(content)
        assert "not a video" in str(frame.error)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    content = save_video(tmp_path / "a.avi", counting(3)).read_bytes().replace(b"Lavf", b"Zo\xebs")
    assert [frame.number for frame in frames_of(content)] == [0, 1, 2]
