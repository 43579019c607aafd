"""On real recordings and on AMD's counter definitions, in the folder GPUTIME_AMD_DATA."""

import os
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

import gputime
from gputime.vendors.amd import metrics
from gputime.vendors.formulas import computed
from support import one_line, output_of, query, summary_of

DATA = Path(os.environ["GPUTIME_AMD_DATA"]).resolve()
ARCHS = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"]


def values_of(capture, name):
    return [row["value"] for row in query(capture, f"FROM metrics WHERE name = '{name}' ORDER BY call")]


@pytest.mark.parametrize("chip", ["MI200", "MI300X_A1_rocpd"])
def test_vcopy_moves_what_it_should(chip):
    folder = DATA / "vcopy" / chip
    assert set(values_of(folder, "Wavefronts")) == {16_384}
    assert values_of(folder, "FETCH_SIZE") == pytest.approx([8192] * 3, rel=0.005)
    assert values_of(folder, "WRITE_SIZE")[0] == 8192  # on the MI200, later writes stay in L2


def test_the_halved_figure_of_the_mi350_is_withheld():
    (kernel,) = summary_of(DATA / "vcopy/MI350")["kernels"]
    assert kernel["metrics"]["Wavefronts"] == 16_384
    assert not {"FETCH_SIZE", "dram_read_bytes"} & kernel["metrics"].keys()
    assert "half the truth" in one_line(output_of("report", DATA / "vcopy/MI350"))


def test_a_trace_loads_in_python():
    summary = gputime.load(DATA / "gfx1151/decode_kernel_trace.csv").summary()
    assert (summary.totals.launches, len(summary.kernels), summary.totals.gpu_ns) == (144, 17, 1_857_381)


@pytest.mark.parametrize(
    "name", ["mi210", "gfx1151", "sdk/docs-samples/counter_collection.csv", "vcopy/MI200"]
)
def test_each_has_a_page_and_equals_itself(name):
    output_of("report", DATA / name, "--format", "html", "-o", "page.html")
    assert Path("page.html").stat().st_size and output_of(
        "diff", DATA / name, DATA / name, "--fail-above", "0"
    )


@pytest.mark.parametrize("arch", ARCHS)
def test_formulas_are_amds_or_marked_as_ours(arch):
    counters = yaml.safe_load((DATA / "sdk/counter_defs.yaml").read_text())["rocprofiler-sdk"]["counters"]
    theirs = {
        counter["name"]: definition.get("expression")
        for counter in counters
        for definition in counter["definitions"]
        if arch in definition["architectures"]
    }
    shape = {"simd_count": 416, "simd_per_cu": 4, "wave_front_size": 64, "array_count": 8}
    values = defaultdict(random.Random(1).random, shape, simd_arrays_per_engine=1)
    constants = {"cus": 104, "wave_size": 64, "engines": 8, "xcds": 1}

    def value_of(name):
        """The hardware's counters have one instance each here."""
        if not theirs.get(name):
            return values[name]
        return computed(re.sub(r"reduce\((\w+),\s*\w+\)", r"\1", theirs[name]), value_of)

    for name in metrics.NAMES:
        if not (found := metrics.defined(name, arch)):
            continue
        metric, is_amds = found
        assert set(metric.inputs) <= theirs.keys() or (name, arch) == ("FETCH_SIZE", "gfx950"), name
        assert is_amds == (name in theirs and (name, arch) != ("FETCH_SIZE", "gfx950")), name
        if is_amds:
            ours = computed(metric.formula, lambda one: constants.get(one) or value_of(one))
            assert ours == pytest.approx(value_of(name)), name
