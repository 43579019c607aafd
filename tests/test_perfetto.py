"""`report --format perfetto`, read with Perfetto's own protobuf definitions."""

from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

from gputime.analysis import windows
from gputime.cli.exports import write_perfetto
from gputime.loading import opened
from support import CAPTURES, assert_refused, gputime, output_of, query, record, script, summary_of

STEP, PAUSES = CAPTURES / "parts/step_callers.gputime", CAPTURES / "parts/pauses.gputime"
NAMES = ["event_categories", "event_names", "debug_annotation_names", "debug_annotation_string_values"]


def parsed(content):
    """Checks what Perfetto relies on: known fields, tracks and names, and slices that pair up in time."""
    trace, tracks, interned = Trace.FromString(content), {}, None
    slices, counters, last = [], defaultdict(list), {}
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    for packet in trace.packet:
        event = packet.track_event
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.parent_uuid in (0, *tracks)
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        elif packet.sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            lists = (getattr(packet.interned_data, name) for name in NAMES)
            interned = [
                {one.iid: getattr(one, "name", None) or one.str.decode() for one in listed}
                for listed in lists
            ]
        elif event.type == TrackEvent.TYPE_COUNTER:
            assert tracks[event.track_uuid].counter.unit_name
            counters[tracks[event.track_uuid].name].append((packet.timestamp, event.double_counter_value))
        elif event.type == TrackEvent.TYPE_SLICE_BEGIN:
            assert event.track_uuid not in last or last[event.track_uuid].stop <= packet.timestamp
            kinds, names, keys, texts = interned
            last[event.track_uuid] = SimpleNamespace(
                name=names[event.name_iid],
                kind=kinds[event.category_iids[0]],
                track=tracks[event.track_uuid].name,
                start=packet.timestamp,
                flows=list(event.flow_ids),
                details={
                    keys[one.name_iid]: texts.get(one.string_value_iid, one.int_value)
                    for one in event.debug_annotations
                },
            )
        else:
            assert event.type == TrackEvent.TYPE_SLICE_END
            last[event.track_uuid].stop = packet.timestamp
            slices.append(last[event.track_uuid])
    return slices, counters


def exported(capture, *options, **keywords):
    return parsed(output_of("report", capture, "--format", "perfetto", *options, text=False, **keywords))


@pytest.mark.parametrize(
    "capture",
    [STEP, PAUSES, CAPTURES / "opencl.gputime", CAPTURES / "unsealed.gputime"],
    ids=lambda path: path.stem,
)
def test_every_launch_is_there_to_the_nanosecond_and_flows_from_its_call(capture):
    slices, _ = exported(capture, env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii"})
    kernels = [one for one in slices if one.kind == "kernel"]
    rows = query(capture, "SELECT start_ns, start_ns + gpu_ns AS stop_ns, 'stream ' || stream FROM kernels")
    assert sorted((one.start, one.stop, one.track) for one in kernels) == sorted(
        tuple(row.values()) for row in rows
    )
    assert (
        len(slices)
        == query(
            capture,
            "SELECT "
            + " + ".join(
                f"(SELECT count(*) FROM {table})" for table in ("kernels", "copies", "calls", "ranges")
            )
            + " AS n",
        )[0]["n"]
    )
    calls = {flow: one for one in slices if one.kind in ("launch", "graph") for flow in one.flows}
    assert all(calls[one.flows[0]].start <= one.start for one in kernels)


def test_details_and_counters():
    slices, counters = exported(STEP)
    summary = summary_of(STEP)
    assert sum(one.details["bytes"] for one in slices if one.kind == "transfer") == sum(
        copy["bytes"] for copy in summary["copies"]
    )
    gemm = next(one for one in slices if one.name == "sgemm_largek_lds64<true>")
    assert (gemm.details["registers"], gemm.details["block"]) == (32, "16, 16, 1")
    assert max(value for _, value in counters["Memory allocated"]) == summary["totals"]["peak_device_bytes"]
    samples = query(STEP, "SELECT start_ns, sm_activity::DOUBLE AS share FROM counter_samples ORDER BY 1")
    assert counters["SM activity"] == [(row["start_ns"], 100 * row["share"]) for row in samples]


@pytest.mark.parametrize("capture", [STEP, PAUSES], ids=lambda path: path.stem)
def test_small_windows_give_the_same_trace(monkeypatch, capture):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 20)
    monkeypatch.setattr(windows, "_SAMPLES_A_WINDOW", 10)
    with opened(capture) as store, Path("trace").open("w") as out:
        assert len(windows.windows_of(store, "calls")) > 1
        write_perfetto(store, None, None, out)
    (slices, counters), (expected, expected_counters) = parsed(Path("trace").read_bytes()), exported(capture)
    assert Counter(map(repr, slices)) == Counter(map(repr, expected))
    assert counters == expected_counters


def test_filters_choose_the_work():
    def kernels(*options):
        return Counter(one.name for one in exported(PAUSES, *options)[0] if one.kind == "kernel")

    assert kernels("--kernel", "node|spin", "--range", "round") == {"node": 6, "spin": 3}
    slices, _ = exported(PAUSES, "--from", "1.2", "--to", "1.3")
    assert sorted(one.name for one in slices) == ["all", "cuLaunchKernel", "spin"]
    assert_refused(
        gputime("report", CAPTURES / "code/known_instructions.gputime", "--format", "perfetto"), "no times"
    )


def test_processes_devices_and_overlapping_ranges_keep_apart(fake_cuda):
    source = """
        import gputime
        child = os.fork()
        begin(device=int(child == 0))
        ranges = [gputime.range(name) for name in ("a", "b", "c")]
        ranges[0].__enter__(), ranges[1].__enter__(), ranges[0].__exit__(None, None, None)
        ranges[2].__enter__(), launch(kernel(b"k\\xff\\n")), wait(), ranges[1].__exit__(None, None, None)
        child and os.wait()
    """
    slices, _ = exported(record(*script("on_cuda", source), env=fake_cuda).capture)
    kernels = [one for one in slices if one.kind == "kernel"]
    assert len({(one.track, *one.flows) for one in kernels}) == len({one.flows[0] for one in kernels}) == 2
    assert kernels[0].name.isprintable()
    assert sorted(one.name for one in slices if one.kind == "range") == list("aabbcc")
