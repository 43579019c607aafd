"""Where captures go, what they hold, and how cut or damaged ones open."""

import os
import random
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

from gputime.analysis.summary import summarise
from gputime.capture.clocks import Clocks
from gputime.errors import GputimeError
from gputime.loading import opened
from support import CAPTURES, GPUTIME, assert_refused, calls_of, gputime, one_line, record, script, summary_of

WORK = (
    "begin()\nfor _ in range(3): allocate(MIB); cuda.fakeLaunchMany(kernel('work'), 10); wait(); "
    "time.sleep(0.15)"
)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def unsealed(fake_cuda):
    """A capture whose program killed gputime, so that nothing sealed its stream."""
    gputime("-o", "raw.gputime", *script("on_cuda", f"os.kill(os.getppid(), 9)\n{WORK}"), env=fake_cuda)
    return next(Path("raw.gputime").glob("*/*.stream"))


def test_a_capture_is_replaced_only_when_asked():
    record("true")
    before = contents("test.gputime")
    assert_refused(gputime("-o", "test.gputime", "touch", "ran"), "--force")
    Path("broken").write_text("#!/missing\n")
    Path("broken").chmod(0o755)
    assert gputime("-o", "test.gputime", "--force", "./broken").returncode == 126
    assert contents("test.gputime") == before
    assert not Path("ran").exists()
    assert record("false").summary["program"] == "false"
    assert sorted(path.name for path in Path().iterdir()) == ["broken", "test.gputime"]


def test_force_never_replaces_what_is_not_a_capture():
    Path("thesis").mkdir()
    Path("thesis/manifest.json").write_text('{"version": 1}')
    for path in ("thesis", "thesis/manifest.json", "."):
        assert_refused(gputime("-o", path, "--force", "true"), "not a capture")
    assert Path("thesis/manifest.json").read_text() == '{"version": 1}'


def test_an_output_in_a_missing_folder_is_refused_before_the_run():
    assert_refused(gputime("-o", "missing/a.gputime", "touch", "ran"), "cannot be created")
    assert not Path("ran").exists()


def test_in_an_unwritable_folder_the_capture_goes_to_the_temporary_one(tmp_path):
    result = gputime("true", cwd="/proc", env={"TMPDIR": str(tmp_path)})
    assert result.returncode == 0
    assert f"so the capture is in {tmp_path}" in one_line(result.stderr)
    assert summary_of(next(tmp_path.glob("*.gputime")))["complete"]


def test_with_no_room_anywhere_the_program_still_runs():
    result = subprocess.run(
        ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *GPUTIME, "echo", "ran"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "Nothing was recorded" in result.stderr
    assert not list(Path().iterdir())


def test_a_capture_is_private_and_plain_parquet(fake_cuda):
    done = record(*script("on_cuda", WORK), "--token=hunter2", env={**fake_cuda, "API_KEY": "hunter2"})
    assert {
        stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [done.capture, *done.capture.rglob("*")]
    } == {0}
    assert not any(b"hunter2" in content for content in contents(done.capture).values())
    assert not list(done.capture.rglob("*.stream"))
    assert (
        pyarrow.parquet.read_table(next(done.capture.rglob("launches-*.parquet")))["gpu_ns"].to_pylist()
        == [1000] * 30
    )


@pytest.mark.parametrize("name", ["it's [a] *?", "key=value", "naïve\\ {x}"])
def test_any_folder_name_works(name, fake_cuda, monkeypatch):
    Path(name).mkdir()
    monkeypatch.chdir(name)
    done = record(*script("on_cuda", "begin(); launch(kernel('work')); wait()"), env=fake_cuda)
    assert calls_of(done.summary) == {"work": 1}
    assert "work" in done.screen


def test_a_path_that_is_not_utf8_is_named_as_the_cause():
    path = shutil.copytree(CAPTURES / "known.gputime", os.fsdecode(b"caf\xe9"))
    assert_refused(gputime("report", path), "not UTF-8")


def test_an_unsealed_capture_loads_and_is_left_as_it_is(unsealed):
    before = contents("raw.gputime")
    assert calls_of(summary_of("raw.gputime")) == {"work": 30}
    assert contents("raw.gputime") == before


def test_a_stream_cut_anywhere_gives_its_whole_chunks(unsealed):
    whole = unsealed.read_bytes()
    counts = []
    for length in [0, 5, 30, *range(100, len(whole), len(whole) // 12), len(whole) - 1]:
        unsealed.write_bytes(whole[:length])
        with opened(Path("raw.gputime")) as store:
            assert not store.processes[0].finished
            counts.append(summarise(store).totals.launches)
    assert counts == sorted(counts)
    assert counts[0] == 0
    assert counts[-1] >= 20


def test_a_damaged_stream_gives_a_summary_or_a_message(unsealed):
    whole, chance = unsealed.read_bytes(), random.Random(1)
    outcomes = set()
    for _ in range(60):
        damaged = bytearray(whole)
        for _ in range(chance.choice([1, 30])):
            damaged[chance.randrange(len(whole))] = chance.randrange(256)
        unsealed.write_bytes(damaged)
        try:
            with opened(Path("raw.gputime")) as store:
                summarise(store)
            outcomes.add("summary")
        except GputimeError as error:
            assert "damaged" in str(error)
            outcomes.add("message")
    assert outcomes == {"summary", "message"}


@pytest.mark.parametrize("pattern", ["launches-*.parquet", "process.json", "recording.json", "manifest.json"])
def test_a_cut_file_is_refused_clearly(pattern):
    shutil.copytree(CAPTURES / "known.gputime", "a.gputime")
    path = next(Path("a.gputime").rglob(pattern))
    path.write_bytes(path.read_bytes()[:20])
    assert_refused(gputime("report", "a.gputime"), "a.gputime")


@pytest.mark.parametrize("pattern", ["launches-*.parquet", "process.json", "cuda-*"])
def test_a_missing_file_is_not_read_as_no_work(pattern):
    shutil.copytree(CAPTURES / "known.gputime", "a.gputime")
    next(Path("a.gputime").rglob(pattern)).rename("taken")
    assert_refused(gputime("report", "a.gputime"), "damaged")


def test_links_and_newer_formats_are_refused():
    shutil.copytree(CAPTURES / "known.gputime", "a.gputime")
    Path("a.gputime/elsewhere").symlink_to("/etc/passwd")
    assert_refused(gputime("report", "a.gputime"), "link")
    Path("a.gputime/manifest.json").write_text('{"format": "gputime", "version": 99}')
    assert_refused(gputime("report", "a.gputime"), "Upgrade gputime")


def test_a_capture_too_large_for_the_machine_is_refused_and_kept(unsealed, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 10)
    with pytest.raises(GputimeError, match="30 launches and copies need"), opened(Path("raw.gputime")):
        pass
    assert unsealed.exists()


def test_clocks_follow_a_drifting_source_to_the_nanosecond():
    date_ns, second = 1_800_000_000_000_000_123, 1_000_000_000
    fields = [("device", "<i4"), ("monotonic_ns", "<u8"), ("source_ns", "<u8")]
    exact = [(-1, (5 + n) * second, date_ns + n * (second + 1000)) for n in range(4)]
    late = [(-1, monotonic + 10, source + 90_000) for _, monotonic, source in exact]
    clocks = Clocks(np.array(exact + late, fields), start_monotonic_ns=5 * second)
    times = np.array([date_ns + 7, date_ns + 2 * (second + 1000)], np.uint64)
    assert clocks.host(times).tolist() == [7, 2 * second]
