"""Reports on captures of known.cu that an H100 recorded under the depths, in format version 3."""

import csv
import re
import shutil

import pytest

from support import (
    CAPTURES,
    assert_refused,
    by_name,
    gputime,
    inspected,
    one_line,
    output_of,
    rows_of,
    summary_of,
)

COUNTED, ALL_DEPTHS = (CAPTURES / f"code/known_{name}.gputime" for name in ("instructions", "all"))


def test_the_counts_are_the_known_ones():
    kernels = {
        name: kernel["instructions"] for name, kernel in by_name(summary_of(COUNTED)["kernels"]).items()
    }
    strided, conflict, odd = (kernels[name] for name in ("copy_strided", "bank_conflict", "odd_lanes_loop"))
    assert (strided["global_sectors"], strided["global_sectors_ideal"]) == (18_874_368, 4_194_304)
    assert (conflict["shared_wavefronts"], conflict["shared_wavefronts_ideal"]) == (4_194_304, 131_072)
    assert (odd["warp"], odd["thread"], odd["thread_pred_on"]) == (131_760_128, 2_117_074_944, 2_116_026_368)
    assert (odd["divergent_branches"], strided["global_instructions"]) == (32_768, 2 * 524_288)


def test_findings_name_their_lines_and_fit_the_screen():
    screen = output_of("report", COUNTED)
    assert max(map(len, screen.splitlines())) <= 80
    for finding in (
        "line 15 touches 8 times the sectors it needs",
        "32-way bank conflict",
        "line 30 leaves half the lanes idle in this loop",
    ):
        assert finding in one_line(screen)
    assert "bank conflict" not in output_of("report", COUNTED, "--kernel", "strided")


def test_histograms_say_what_they_are():
    kernel = by_name(summary_of(COUNTED)["kernels"])["copy_strided"]
    assert kernel["histograms"]["global_sectors_per_request"] == {"4": 524_288, "32": 524_288}
    assert "each instruction's mean, weighted" in one_line(output_of("report", COUNTED, "--by", "kernel"))
    [row] = csv.DictReader(
        output_of("report", COUNTED, "--kernel", "strided", "--format", "csv").splitlines()
    )
    assert (row["instructions_warp"], row["active_lanes_32"]) == ("7340032", "7340032")


@pytest.mark.parametrize("by", ["instruction", "opcode", "line", "ptx"])
def test_every_roll_up_keeps_the_totals(by):
    kernels, rows = summary_of(ALL_DEPTHS)["kernels"], rows_of(ALL_DEPTHS, by)
    table = list(csv.DictReader(output_of("report", ALL_DEPTHS, "--by", by, "--format", "csv").splitlines()))
    assert sum(row["warp"] for row in rows) == sum(kernel["instructions"]["warp"] for kernel in kernels)
    assert sum(int(row["samples"]) for row in table) == sum(kernel["samples"] for kernel in kernels)
    assert sum(row["time_ns"] for row in rows) == pytest.approx(
        sum(kernel["gpu_ns"] for kernel in kernels), abs=100
    )
    assert output_of("report", ALL_DEPTHS, "--by", by).count("\n") > 20


def test_a_loops_branch_is_taken_on_all_but_the_last_trip():
    loop = max(rows_of(COUNTED, "instruction", "--kernel", "odd"), key=lambda row: row["branches"])
    assert (loop["branches"], loop["taken_threads"]) == (32_768 * 1000, 32_768 * 16 * 999)


def test_the_source_view_shows_the_chosen_heat():
    view = output_of(
        "report", ALL_DEPTHS, "--heat", "excess_sectors", "--kernel", "strided", env={"COLUMNS": "140"}
    )
    assert re.search(r"████ 100% .* 15 +out\[i\] = in\[i \* 8\];", view)
    assert re.search(r"████ 100% .* LDG.E .* ld.global.f32 .*\n +↳ 32 sectors a request, 4 needed", view)
    assert "heat: time_ns (estimated)" in output_of("report", ALL_DEPTHS, "--heat", "time")
    assert_refused(gputime("report", COUNTED, "--heat", "samples"), "no such measure", "excess_sectors")
    assert_refused(gputime("report", COUNTED, "--by", "launch", "--heat", "warp"), "--heat is for")


def test_imbalance_between_sms():
    rows = by_name(rows_of(ALL_DEPTHS, "sm"), "kernel")
    assert rows["one_block_spin"]["imbalance"] == pytest.approx(132, rel=0.01)
    assert rows["copy_strided"]["imbalance"] == pytest.approx(1, rel=0.02)
    assert_refused(gputime("report", COUNTED, "--by", "sm"), "--counters")


def test_a_capture_is_inspected_once_over_its_runs():
    assert sorted(kernel["name"] for kernel in inspected(ALL_DEPTHS)) == sorted(
        by_name(summary_of(ALL_DEPTHS)["kernels"])
    )
    assert_refused(gputime("inspect", CAPTURES / "known.gputime"), "no GPU code", "--instructions")


def test_lost_code_and_lost_runs_are_named(tmp_path):
    copy = shutil.copytree(ALL_DEPTHS, tmp_path / "copy.gputime")
    shutil.rmtree(next(copy.glob("*-counters")))
    assert "There is no run for --counters" in summary_of(copy)["warnings"][0]
    first, second = copy.glob("*/code/*")
    first.unlink()
    second.write_bytes(second.read_bytes()[:-100])
    assert_refused(gputime("report", copy), "is damaged")
    second.unlink()
    assert "have no SASS and no lines" in one_line(output_of("report", copy))
    assert sum(row["warp"] for row in rows_of(copy, "instruction", "--kernel", "strided")) == 3 * 7_340_032
