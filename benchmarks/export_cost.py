"""The page, the trace and diff on a long run, with two cores.

Usage: export_cost.py CAPTURE [LAUNCHES]. The capture's work is repeated until it has that many launches
(10 million), so that the times keep their real spread.
"""

import dataclasses
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from playwright.sync_api import sync_playwright

from gputime.capture import folder, parquet
from gputime.capture.store import read_recording
from harness import GPUTIME, in_scratch_folder
from scale import TWO_CORES, show

_MOVED = {
    "launches": ["start_ns"],
    "copies": ["start_ns"],
    "calls": ["start_ns"],
    "ranges": ["start_ns", "end_ns"],
    "counter_samples": ["start_ns", "end_ns"],
    "samples": ["time_ns"],
}


def repeat(capture: Path, target: Path, launches: int) -> None:
    shutil.copytree(capture, target)
    [run], database = folder.recording_folders(target), parquet.connect()
    recording = read_recording(run / folder.RECORDING)
    [(present,)] = database.sql(f"SELECT count(*) FROM '{run}/*/launches-*.parquet'").fetchall()
    rounds, wall_ns = -(-launches // present), recording.wall_ns or 0
    for file in list(run.glob("*/*.parquet")):
        if times := _MOVED.get(table := file.name.partition("-")[0]):
            rows = database.read_parquet(str(file))
            moved = [f"{time} + round * {wall_ns} AS {time}" for time in times]
            moved += ["call + (round << 24) AS call"] * ("call" in rows.columns)
            database.sql(
                f"SELECT * EXCLUDE (round) REPLACE ({', '.join(moved)}) FROM rows, "
                f"range(1, {rounds}) AS _(round) ORDER BY {times[0]}"
            ).write_parquet(str(file.with_name(f"{table}-again-{file.name}")), compression="zstd")
            folder.list_files(file.parent)
    folder.write_json(run / folder.RECORDING, dataclasses.replace(recording, wall_ns=rounds * wall_ns))
    print(f"{rounds * present:,} launches")


def seconds_until_drawn(page: Path) -> float:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        tab.goto(page.resolve().as_uri())
        tab.wait_for_selector("main:not([aria-busy])")
        tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return time.perf_counter() - start


if __name__ == "__main__":
    source, long = Path(sys.argv[1]).resolve(), Path("long.gputime")
    with in_scratch_folder():
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory is at least its parent's
            pool.submit(repeat, source, long, int(sys.argv[2]) if sys.argv[2:] else 10_000_000).result()
        for form in ["html"] * 3 + ["perfetto"]:
            output = Path(f"long.{form}")
            show(f"--format {form}", [*TWO_CORES, *GPUTIME, "report", long, "--format", form, "-o", output])
            drawn = f", drawn after {seconds_until_drawn(output):.2f} s" if form == "html" else ""
            print(f"  {output.stat().st_size / 1e6:.1f} MB{drawn}")
        show("diff", [*TWO_CORES, *GPUTIME, "diff", long, long])
