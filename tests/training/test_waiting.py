import math
import threading
import types

import numpy as np
import pytest

from maskpad_jax.config import TrainConfig
from maskpad_jax.training import logbook, waiting
from tests import support


@pytest.mark.parametrize(("step", "share"), [(4, 22 / 30), (8, 14 / 30), (11, 10 / 30)])
def test_only_the_time_that_the_devices_stand_idle_is_waiting(monkeypatch, step, share):
    """On a clock of our own, three batches take 10 seconds each, and a step takes `step`."""
    clock, wait, may_finish = types.SimpleNamespace(now=0), waiting.InputWait(), threading.Event()
    monkeypatch.setattr(waiting, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    if step < 10:
        may_finish.set()

    def run_step():
        clock.now += step * may_finish.is_set()
        may_finish.wait()

    def batches():
        for due in (10, 20, 30):
            if due > 10:
                wait.step_began(types.SimpleNamespace(block_until_ready=run_step))
                if step < 10:
                    wait._finished.result()
            clock.now = due
            yield

    list(wait.timing(batches()))
    may_finish.set()
    assert wait.share() == pytest.approx(share)


def test_a_run_records_its_waiting(run):
    shares = support.column(run / "history.csv", "input_wait")
    assert len(shares) == 3 and ((shares >= 0) & (shares <= 1)).all()


def test_epochs_from_before_waiting_was_recorded_have_none(tmp_path):
    new = dict.fromkeys(logbook.COLUMNS, 0.5) | {"epoch": 2}
    old = {name: value for name, value in new.items() if name != "input_wait"} | {"epoch": 1}
    logbook.Logbook(tmp_path, TrainConfig()).add([old, new])
    np.testing.assert_equal(support.column(tmp_path / "history.csv", "input_wait"), [math.nan, 0.5])
