"""The report on a large job, with two cores.

Usage: job_cost.py CAPTURE [RANKS...]. Each rank has the capture's work, repeated to 100,000 launches,
       and a GPU
of its own. A host has eight.
"""

import dataclasses
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from export_cost import repeat
from gputime.capture import folder, parquet
from gputime.capture.schema import TABLES
from gputime.capture.store import read_process, read_recording
from harness import GPUTIME, in_scratch_folder
from scale import TWO_CORES, show

LAUNCHES, RANKS_A_HOST, JOB = 100_000, 8, "job"


def add_rank(run: Path, target: Path, rank: int, ranks: int) -> None:
    streams, database = target / f"rank-{rank}-{JOB}", parquet.connect(1)
    for sealed in filter(Path.is_dir, run.iterdir()):
        (copy := streams / f"{sealed.name}{rank}").mkdir(parents=True)
        with parquet.TableWriter(database, copy, copy.name) as writer:
            for table in {file.name.partition("-")[0] for file in sealed.glob("*.parquet")}:
                own = f" REPLACE (device || '-{rank}' AS device)" * ("device" in TABLES[table])
                order = f"ORDER BY 1 LIMIT {LAUNCHES}" * (table == "launches")
                writer.write_query(table, f"SELECT *{own} FROM '{sealed}/{table}-*.parquet' {order}")
        if (sealed / folder.PROCESS).exists():
            process = dataclasses.replace(read_process(sealed / folder.PROCESS), key=copy.name)
            for device in process.devices:
                device.key += f"-{rank}"
            folder.write_json(copy / folder.PROCESS, process)
        folder.list_files(copy)
    recording = read_recording(run / folder.RECORDING)
    recording.host, recording.streams = f"node{rank // RANKS_A_HOST}", []
    recording.job, recording.job_size, recording.rank = JOB, ranks, rank
    recording.start_monotonic_ns += rank  # so that its times are moved, as a real rank's are
    folder.write_json(streams / folder.RECORDING, recording)


if __name__ == "__main__":
    source, sizes = Path(sys.argv[1]).resolve(), sorted(map(int, sys.argv[2:] or (1024, 512, 256)))
    with in_scratch_folder():
        one, job = Path("one.gputime").resolve(), Path("job.gputime").resolve()
        with ProcessPoolExecutor() as pool:  # a child's peak memory is at least its parent's
            pool.submit(repeat, source, one, LAUNCHES).result()
            [run], most = folder.recording_folders(one), sizes[-1]
            for added in [pool.submit(add_rank, run, job, rank, most) for rank in range(most)]:
                added.result()
        folder.write_manifest(job, JOB)
        for size in reversed(sizes):
            for rank in range(size, most):
                shutil.rmtree(job / f"rank-{rank}-{JOB}", ignore_errors=True)
            show(f"{size:,} ranks", [*TWO_CORES, *GPUTIME, "report", job])
