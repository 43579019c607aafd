"""Lanes, thinning and `--from` and `--to`."""

import itertools
import json

import numpy as np
import pytest

from gputime.analysis.lanes import Lanes, lanes_of
from gputime.analysis.sms import bounds_by_rank
from gputime.analysis.thinning import bars_of
from gputime.analysis.timeline import Piece
from support import CAPTURES, assert_refused, calls_of, gputime, output_of, query, rows_of, summary_of

STEP, PAUSES = CAPTURES / "parts/step_callers.gputime", CAPTURES / "parts/pauses.gputime"


def stretch_of(capture, *options):
    return json.loads(output_of("report", capture, "--format", "json", *options))


def test_nested_intervals_get_their_depth_and_a_chain_gets_two_lanes():
    assert lanes_of(np.array([0, 0, 1, 5, 9]), np.array([9, 4, 2, 9, 10])).tolist() == [0, 1, 2, 1, 0]
    assert lanes_of(np.arange(0, 60, 10), np.arange(11, 71, 10)).tolist() == [0, 1] * 3


@pytest.mark.parametrize("seed", range(30))
def test_no_lane_has_an_overlap(seed):
    random = np.random.default_rng(seed)
    starts = random.integers(0, 3000, 600)
    stops = starts + random.geometric(random.choice([0.5, 0.05, 0.002]), 600) - 1
    order = np.lexsort((-stops, starts))
    starts, stops, lanes = starts[order], stops[order], Lanes()
    cuts = np.unique([0, *np.searchsorted(starts, random.integers(0, 3000, seed)), len(starts)])
    found = np.concatenate([lanes.assign(starts[a:b], stops[a:b]) for a, b in itertools.pairwise(cuts)])
    for lane in np.unique(found):
        assert (starts[found == lane][1:] >= stops[found == lane][:-1]).all()


def test_thinning_keeps_sums_long_events_and_long_gaps():
    lengths, gaps = np.random.default_rng(0).integers(1, 100, (2, 10_000))
    lengths[4321], gaps[7777] = 10**6, 10**6
    stops = np.cumsum(lengths + gaps)
    tracks, numbers = np.repeat([0, 1], 5000), np.arange(10_000)
    bars = bars_of(Piece(tracks, tracks * 0, stops - lengths, stops, numbers, numbers + 1, str), 0.01)
    assert len(bars.counts) <= 102
    for track in (0, 1):
        own = bars.tracks == track
        assert (bars.counts[own].sum(), bars.busy_ns[own].sum()) == (5000, lengths[tracks == track].sum())
    assert (bars.labels[bars.busy_ns.argmax()], bars.links[bars.busy_ns.argmax()]) == (4321, 4322)
    assert (bars.starts[1:] - bars.stops[:-1]).max() == 10**6


@pytest.mark.parametrize("seed", range(10))
def test_each_sm_lies_within_its_bounds(seed):
    values = np.sort(np.random.default_rng(seed).beta(0.1 + seed / 4, 0.3, 132))[::-1]
    lows, highs = np.transpose(bounds_by_rank(values.min(), values.mean(), values.max(), 132))
    assert (lows <= values + 1e-9).all() and (values <= highs + 1e-9).all()


def test_stretches_add_up_to_the_run():
    (cut,) = query(
        STEP, "SELECT (start_ns + gpu_ns // 2) / 1e9 AS s FROM kernels ORDER BY start_ns OFFSET 500 LIMIT 1"
    )
    whole, parts = (
        summary_of(STEP),
        [stretch_of(STEP, option, repr(cut["s"])) for option in ("--to", "--from")],
    )
    totals = [part["totals"] for part in parts]
    assert [one["launches"] for one in totals] == [501, whole["totals"]["launches"] - 500]
    assert sum(one["gpu_busy_ns"] for one in totals) == whole["totals"]["gpu_busy_ns"]
    assert sum(one["recorded_ns"] for one in totals) == whole["totals"]["wall_ns"]
    assert max(one["peak_device_bytes"] for one in totals) == whole["totals"]["peak_device_bytes"]
    assert (totals[0]["cpu_ns"], totals[0]["stretch_ns"]) == (None, [0, round(cut["s"] * 1e9)])
    assert (
        sum(row["launches"] for row in rows_of(STEP, "caller", "--to", repr(cut["s"])) if not row["depth"])
        == 501
    )


def test_a_stretch_inside_a_kernel_is_busy_and_one_in_a_pause_is_empty():
    inside = stretch_of(PAUSES, "--from", "1.2", "--to", "1.3")
    assert (calls_of(inside), inside["devices"][0]["busy_share"]) == ({"spin": 1}, 1)
    assert "from 1.2 to 1.3 s of" in output_of("report", PAUSES, "--from", "1.2", "--to", "1.3")
    assert stretch_of(PAUSES, "--to", "0.1")["totals"]["launches"] == 0


@pytest.mark.parametrize(
    "options",
    [["--by", by] for by in ("launch", "range", "idle")]
    + [["--format", form] for form in ("text", "csv", "legacy", "html")],
)
@pytest.mark.parametrize("last", ["0.1", "1.3"])
def test_every_view_takes_a_stretch(options, last):
    assert output_of("report", PAUSES, "--from", "0.05", "--to", last, *options) != output_of(
        "report", PAUSES, *options
    )


def test_a_stretch_leaves_out_counts_that_have_no_times():
    deep = CAPTURES / "code/known_deep.gputime"
    summary = stretch_of(deep, "--from", "0")
    assert summary["complete"] and not summary["hotspots"] and "not kept by time" in summary["warnings"][-1]
    assert_refused(gputime("report", deep, "--from", "0", "--by", "line"), "not kept by time")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--from -1", "--from is -1"),
        ("--to nan", "--to is nan"),
        ("--from 2 --to 1", "later than"),
        ("--from 99", "ends after 1."),
    ],
)
def test_a_bad_stretch_is_refused(options, words):
    assert_refused(gputime("report", PAUSES, *options.split()), words)
