"""`gputime diff`, on an H100's captures of rebuilt.cu and autotuned.py, and on the fake driver."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from gputime.analysis.matching import paired_kernels
from support import CAPTURES, assert_refused, by_name, gputime, one_line, output_of, record, script

BEFORE, AFTER, AGAIN = (CAPTURES / f"compared/{name}_timed.gputime" for name in ("before", "after", "again"))
COUNTED = [CAPTURES / f"compared/{name}.gputime" for name in ("before", "after")]


def diff_of(*arguments):
    return json.loads(output_of("diff", *arguments, "--format", "json"))


def verdicts_of(*arguments):
    return {kernel["name"]: kernel["verdict"] for kernel in diff_of(*arguments)["kernels"]}


@pytest.fixture
def recorded(fake_cuda):
    def run(name, source):
        return record(*script("on_cuda", f"begin()\n{source}\nwait()"), name=name, env=fake_cuda).capture

    return run


def test_kernels_are_found_again_after_a_rebuild():
    assert verdicts_of(BEFORE, AFTER) == {
        "gather": "slower",
        "tiled<8192>": "faster",
        "fused": "new",
        "apart": "gone",
        "steady": "same",
        "tiled<1024>": "same",
    }
    steady = by_name(diff_of(BEFORE, AFTER)["kernels"])["steady"]
    assert steady["before"]["mangled_name"] != steady["after"]["mangled_name"]


def test_counters_and_instruction_counts_are_compared():
    gather = by_name(diff_of(*COUNTED)["kernels"])["gather"]
    assert [gather[side]["instructions"]["warp"] / (1 << 19) for side in ("before", "after")] == [13, 17]
    text = output_of("diff", *COUNTED)
    assert max(map(len, text.splitlines())) <= 80
    for words in ("dram_read_bytes 64 MiB → 512 MiB", "warp instructions 6.82 M → 8.91 M", "ran alone"):
        assert words in one_line(text)
    row = by_name(csv.DictReader(output_of("diff", *COUNTED, "--format", "csv").splitlines()))["gather"]
    assert (row["verdict"], row["calls_after"], float(row["instructions_warp_after"])) == (
        "slower",
        "20",
        17 << 19,
    )


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([BEFORE, AGAIN, "--fail-above", "0"], 0),
        ([BEFORE, AFTER], 0),
        ([BEFORE, AFTER, "--fail-above", "200"], 1),
        ([BEFORE, AFTER, "--fail-above", "250"], 0),
        ([BEFORE, AFTER, "--fail-above", "0", "--kernel", "tiled|steady"], 0),
        ([BEFORE, AFTER, "--fail-above", "50", "--format", "json"], 1),
    ],
)
def test_fail_above(arguments, status):
    done = gputime("diff", *arguments)
    assert (done.returncode, "gather (+223.7%)" in done.stderr, bool(done.stdout)) == (
        status,
        status == 1,
        True,
    )


def test_autotuned_variants_stay_apart():
    found = diff_of(
        *(CAPTURES / f"compared/{name}.gputime" for name in ("autotuned", "autotuned_again")),
        "--kernel",
        "^double",
    )
    shapes = [
        [(one[side]["grid"][0], one[side]["block"][0]) for one in found["kernels"]]
        for side in ("before", "after")
    ]
    assert shapes[0] == shapes[1] and sorted(shapes[0]) == [(16384, 128), (16384, 256), (131072, 128)]
    assert {(one["verdict"], one["variants"]) for one in found["kernels"]} == {("same", 3)}


def test_the_spread_tells_a_change_from_noise(recorded):
    def launches(times):
        return f"for name, listed in {times}.items(): [launch(kernel(name, ns * 1000)) for ns in listed]"

    before = {
        "wide": [50, 150] * 5,
        "tight": [100] * 10,
        "cold": [9000] + [100] * 19,
        "tail": [100] * 400,
        "once": [100],
    }
    after = {
        "wide": [60, 160] * 5,
        "tight": [110] * 10,
        "cold": [9000] + [130] * 19,
        "tail": ([100] * 9 + [900]) * 40,
        "once": [200],
    }
    captures = recorded("before", launches(before)), recorded("after", launches(after))
    assert verdicts_of(*captures) == dict.fromkeys(before, "slower") | {"wide": "same"}
    assert [one["name"] for one in diff_of(*captures)["kernels"] if one["noise"] is None] == ["once"]


def test_resources_grids_that_follow_the_input_and_more_calls(recorded):
    source = r"[launch(kernel('=k\x1b', registers={}), grid=size + {}) for size in range(1, {})]"
    captures = recorded("before", source.format(32, 0, 21)), recorded("after", source.format(128, 5, 41))
    text = one_line(output_of("diff", *captures))
    assert r"20 → 40 =k\x1b ↳ registers 32 → 128 occupancy 100% → 25%" in text
    assert "'=k�" in output_of("diff", *captures, "--format", "csv")
    assert "all kernels together (+100.0%)" in gputime("diff", *captures, "--fail-above", "5").stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "__nv_static_27__6e1a2b3c_4_a_cu_1f2e3d4c__Z1kPf",
            "__nv_static_27__00ff00ff_4_a_cu_aaaabbbb__Z1kPf",
        ),
        ("_ZN24_INTERNAL_1a2b_4_a_cu_x11kEv", "_ZN24_INTERNAL_9f9f_4_a_cu_x21kEv"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_3"),
        ("loop_add_fusion", "loop_add_fusion_2"),
    ],
)
def test_names_that_a_build_changes(before, after):
    assert paired_kernels([before, "a"], [after, "b"]) == [(before, after), ("a", None), (None, "b")]


def test_doubtful_names_are_not_matched():
    assert paired_kernels(["_Z1kILi1EEvv"], ["_Z1kILi2EEvv"]) == [
        ("_Z1kILi1EEvv", None),
        (None, "_Z1kILi2EEvv"),
    ]
    assert all(None in pair for pair in paired_kernels(["_Z1ki", "_Z1kf"], ["_Z1kd"]))


def test_other_devices_are_warned_of():
    assert diff_of(BEFORE, AGAIN)["warnings"] == []
    assert "other cards of the same model" in diff_of(BEFORE, CAPTURES / "known.gputime")["warnings"][0]
    assert "The devices differ: NVIDIA H100" in output_of("diff", BEFORE, CAPTURES / "unsealed.gputime")


@pytest.mark.parametrize(
    ("name", "words"),
    [("device_fault", "AFTER is incomplete"), ("code/known_instructions", "AFTER has no times")],
)
def test_ci_does_not_pass_on_a_capture_that_could_hide_a_regression(name, words):
    arguments = ["diff", CAPTURES / "known.gputime", CAPTURES / f"{name}.gputime"]
    assert words in output_of(*arguments)
    assert_refused(gputime(*arguments, "--fail-above", "5"), words)


def test_bad_input():
    assert_refused(gputime("diff", BEFORE, AFTER, "--fail-above", "nan"), "--fail-above is nan")
    assert_refused(gputime("diff", BEFORE, "absent"), "absent does not exist")
    assert_refused(gputime("diff", BEFORE, AFTER, "--kernel", "nothing"), "No kernel matches")
    shutil.copytree(BEFORE, "cut.gputime")
    next(Path("cut.gputime").rglob("launches-*")).write_bytes(b"PAR1")
    assert_refused(gputime("diff", "cut.gputime", AFTER), "cut.gputime", "damaged")
