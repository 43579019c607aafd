"""The names of metrics against the real CUPTI's own lists, which need no GPU."""

import pytest

from gputime.vendors.nvidia import perfworks, plan
from gputime.vendors.nvidia.formulas import evaluate
from gputime.vendors.nvidia.metrics import DEFAULT, NAMED, SAMPLED, metric
from support import assert_refused, gputime, output_of

CHIPS = ["TU102", "GA100", "GA102", "AD102", "GH100", "GB100", "GB202"]


def computable(names, counters):
    values = dict.fromkeys([*counters, "gpu__time_duration.sum", "dram_peak_bytes_per_s"], 1)
    return [name for name in names if evaluate(metric(name).formula, values) is not None]


def test_every_name_can_be_counted_on_some_chip():
    for name in NAMED:
        chip, counters = next((chip, found) for chip in CHIPS if (found := plan.counters_for(name, chip)))
        assert perfworks.passes(chip, counters) and computable([name], counters), name


@pytest.mark.parametrize("chip", CHIPS)
def test_the_defaults_fit_one_pass(chip):
    counters, sampled = plan.for_cuda(chip, []), plan.for_timeline(chip)
    assert perfworks.passes(chip, counters) == perfworks.passes(chip, sampled, sampled=True) == 1
    assert computable(DEFAULT, counters)[:14] == DEFAULT[:14]
    assert computable(SAMPLED, sampled)[:9] == SAMPLED[:9]
    if chip == "GH100":
        assert computable(DEFAULT, counters)[:16] == DEFAULT[:16]
        assert computable(SAMPLED, sampled) == SAMPLED


def test_asking_for_one_pass_never_brings_a_second():
    counters = plan.for_cuda("GH100", ["bank_conflicts"])
    assert perfworks.passes("GH100", counters) == 1
    assert computable(["bank_conflicts", "sm_activity", "l1_hit_rate"], counters) == [
        "bank_conflicts",
        "sm_activity",
    ]


def test_names_with_dots_in_their_base_are_taken():
    name = "TPC.TriageCompute.sm__cycles_active.avg"
    assert name in plan.for_cuda("GH100", plan.resolved([name], ["GH100"]))


def test_metrics_are_listed_and_explained_for_a_chip():
    assert "gld_efficiency (%, nvprof)" in output_of("metrics", "--chip", "gh100")
    found = output_of("metrics", "^sm__cycles_active$", "--chip", "GH100")
    assert "at least one warp" in found and "gld_efficiency" not in found


def test_metrics_refuses_what_it_does_not_know():
    assert_refused(gputime("metrics", "--chip", "H100"), "GH100")
    assert_refused(gputime("metrics", "zzz", "--chip", "GH100"), "No metric")
    assert_refused(gputime("--metrics", "sm_eficiency", "true"), "sm_efficiency")
