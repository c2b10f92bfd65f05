import importlib.util
import re

import pytest

from maskpad_jax import config_files
from maskpad_jax.cli import arguments
from tests import support

COMMANDS = re.findall(r"(?m)^    (\w+)", arguments.build_parser().format_help())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit):
        arguments.parse([command, "--help"])
    for example in capsys.readouterr().out.split("example:\n")[1].splitlines():
        args = arguments.parse(example.split()[1:])
        assert args.command == command
        assert config_files.load(getattr(args, "config", None) or "dual", args.overrides)


def test_the_entry_point_imports_nothing_heavy():
    code = "import sys, maskpad_jax.cli.main; print({'jax', 'numpy', 'cv2'} & sys.modules.keys())"
    assert support.python(code) == "set()\n"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.train.epoch=3", "no setting train.epoch. Did you mean train.epochs?"),
        ("--config.train.epochs=many", "takes a whole number"),
        ("--config.train.batch_size=0", "at least 1"),
        ("--config.model.streams=both", "no backbone"),
        ("--config.model.conv=fft", "use one of auto, lax, winograd"),
        ("--config.data.detector=dsfd", "not yunet, none, or a CSV"),
        ("--config=duel", "neither a file nor one of"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(maskpad, tmp_path, flag, message):
    status, out, err = maskpad("train", "--config=demo", f"--workdir={tmp_path}", flag)
    assert (status, out) == (2, "") and message in err


def test_a_misspelt_key_in_a_config_file_names_its_line(maskpad, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from maskpad_jax.configs import small\ndef get_config():\n    c = small.get_config()\n   "
        " c.model.widht = 8\n    return c\n"
    )
    status, _, err = maskpad("prepare", f"--config={tmp_path}/mine.py")
    assert status == 2 and "mine.py, line 4" in err and "widht" in err


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("vanilla_only", {"model.streams"}),
        ("cdc_only", {"model.streams"}),
        ("binary_labels", {"train.binary_labels"}),
        ("no_smoothing", {"train.label_smoothing"}),
        (
            "no_augmentation",
            {f"augment.{key}" for key, on in vars(config_files.load("dual").augment).items() if on},
        ),
    ],
)
def test_an_ablation_changes_one_thing(name, changed):
    ablated, paper = (config_files.load(n).flat() for n in (name, "dual"))
    assert {key for key in paper if ablated[key] != paper[key]} == changed


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("crosscheck --reference=pytorch", "torch"),
        ("convert a.safetensors b.onnx", "onnx"),
        ("identify", "recognition"),
        ("sweep --config=demo", "sweep"),
    ],
)
def test_a_missing_extra_gives_the_install_command(maskpad, monkeypatch, command, extra):
    importlib.import_module("maskpad_jax.workflows.convert")
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    status, _, err = maskpad(*command.split())
    assert status == 2 and f'pip install "maskpad-jax[{extra}]"' in err


def test_a_config_file_may_set_lists_and_nested_values(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from maskpad_jax.configs import small\ndef get_config():\n    c = small.get_config()\n"
        "    c.model.streams, c.data.live, c.data.crop_scale = ['cdc'], '1', 2\n"
        "    c.update({'model': {'input_mean': [0, 1, 2]}})\n    return c\n"
    )
    found = config_files.load(tmp_path / "mine.py")
    assert (found.model.streams, found.data.live, found.data.crop_scale) == (("cdc",), ("1",), 2.0)
    assert found.model.input_mean == (0.0, 1.0, 2.0)
