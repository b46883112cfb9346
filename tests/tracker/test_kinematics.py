from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.gates import published_gate
from tracker.kinematics import can_score, grade, kinematics


def swimmer(fps=200, speed=50, sway=3, beat_hz=10, seconds=2):
    time = np.arange(round(seconds * fps) + 1) / fps
    return time, np.column_stack([speed * time, sway * np.sin(2 * np.pi * beat_hz * time)])


def test_a_straight_line():
    scores = kinematics(*swimmer(sway=0))
    expected = {"vcl": 50, "vsl": 50, "vap": 50, "lin": 100, "str": 100, "wob": 100}
    assert asdict(scores) == pytest.approx(
        expected | dict.fromkeys(["alh", "bcf", "mad", "sdofdv"], 0)
    )


def test_a_sine_wave():
    scores = kinematics(*swimmer())
    phase = np.linspace(0, 2 * np.pi, 10_000, endpoint=False)
    vcl = np.hypot(50, 3 * 2 * np.pi * 10 * np.cos(phase)).mean()
    assert (scores.vcl, scores.vsl, scores.vap) == pytest.approx((vcl, 50, 50), rel=0.01)
    assert (scores.lin, scores.wob) == pytest.approx((5000 / vcl,) * 2, rel=0.01)
    assert (scores.alh, scores.bcf) == pytest.approx((6, 20), rel=0.03)


def test_a_circle_turns_steadily():
    time = np.arange(121) / 60
    scores = kinematics(time, 20 * np.column_stack([np.cos(np.pi * time), np.sin(np.pi * time)]))
    assert scores.vcl == pytest.approx(20 * np.pi, rel=0.001)
    assert (scores.vsl, scores.mad, scores.sdofdv) == pytest.approx((0, 3, 0), abs=1e-6)


def test_a_steady_thrash_is_not_scored_like_a_straight_swimmer():
    headings = np.radians([60, -60] * 30 + [60])
    xy = np.vstack([(0, 0), np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(0)])
    scores = kinematics(np.arange(len(xy)) / 60, xy)
    assert (scores.mad, scores.sdofdv) == pytest.approx((120, 120))


@pytest.mark.parametrize("fps", [60, 100, 400])
def test_smoothing_is_set_in_seconds(fps):
    scores = kinematics(*swimmer(fps, beat_hz=5))
    assert (scores.vap, scores.alh) == pytest.approx((50, 6), rel=0.03)


def test_missed_frames_do_not_change_the_speeds():
    time, xy = swimmer()
    kept = np.delete(np.arange(len(time)), np.r_[100:120, 240:260])
    whole, gapped = kinematics(time, xy), kinematics(time[kept], xy[kept])
    assert (gapped.vcl, gapped.vsl) == pytest.approx((whole.vcl, whole.vsl), rel=0.01)


@given(st.integers(0, 1000), st.floats(0, 6.28), st.floats(0.2, 5))
def test_turning_and_scaling_a_path(seed, angle, factor):
    time, xy = np.arange(60) / 50, np.random.default_rng(seed).normal(0.5, 1, (60, 2)).cumsum(0)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    before, after = asdict(kinematics(time, xy)), kinematics(time + 7, xy @ turn * factor + 100)
    scaled = {name: before[name] * factor for name in ("vcl", "vsl", "vap", "alh")}
    assert asdict(after) == pytest.approx(before | scaled, rel=1e-6)
    assert after.vsl <= after.vap <= after.vcl


@pytest.mark.parametrize(
    ("speed", "sway", "letter"), [(26, 2, "a"), (24, 2, "b"), (6, 0, "b"), (2, 2, "c"), (0, 0, "d")]
)
def test_grades(speed, sway, letter):
    assert grade(*swimmer(60, speed, sway, beat_hz=7)) == letter


def test_short_tracks_are_not_scored():
    assert can_score(np.arange(19) / 60)
    assert not can_score(np.arange(18) / 60)
    assert not can_score(np.arange(4.0))


def test_gates_apply_only_near_their_frame_rate():
    thrashing = kinematics(*swimmer(60, speed=30, sway=8))
    assert published_gate("human", 60).passes(thrashing)
    assert not published_gate("human", 60).passes(kinematics(*swimmer(60, speed=200, sway=0)))
    assert published_gate("human", 30) is None
    assert published_gate("cat", 60) is None


def test_a_path_in_3d_scores_as_it_does_on_its_own_plane():
    time, xy = swimmer()
    tilted = xy @ np.array([[0.6, 0, 0.8], [0, 1, 0]])
    assert asdict(kinematics(time, tilted)) == pytest.approx(asdict(kinematics(time, xy)))


@given(st.integers(60, 500), st.floats(10, 150), st.floats(0.5, 4), st.sampled_from([5, 10]))
def test_the_frame_rate_leaves_the_progress_of_a_swimmer_alone(fps, speed, sway, beat_hz):
    fast, own = (kinematics(*swimmer(rate, speed, sway, beat_hz=beat_hz)) for rate in (1000, fps))
    assert (own.vsl, own.vap) == pytest.approx((fast.vsl, fast.vap), rel=0.03)
    assert 0.9 * fast.vcl < own.vcl < 1.01 * fast.vcl  # fewer frames only cut corners
