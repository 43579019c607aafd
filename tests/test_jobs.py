"""Jobs of several ranks: under Open MPI on PoCL, and on several hosts with the fake driver."""

import itertools
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import gputime as api
from gputime.record.ranks import job_of
from support import (
    CAPTURES,
    GPUTIME,
    assert_refused,
    by_name,
    calls_of,
    gputime,
    measured_of,
    one_line,
    output_of,
    query,
    record,
    rows_of,
    script,
    srun,
    summary_of,
)

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]
ON_POCL = script("on_opencl", "launch(int(os.environ['OMPI_COMM_WORLD_RANK']) + 1); queue.finish()")
# Rank 2 computes longest, and the others wait for it.
STEPS = script(
    "on_cuda",
    """
    rank = int(os.environ["SLURM_PROCID"])
    begin()
    for step in range(10):
        launch(kernel("work", ns=(2_000_000 if rank == 2 else 1_000_000) + step * 20_000))
        launch(kernel("ncclDevKernel_AllReduce", ns=100_000 if rank == 2 else 1_100_000))
    time.sleep(float(os.environ.get("LINGER", 0.1)))
    """,
)


def mpirun(ranks, *arguments):
    done = subprocess.run(
        [*MPIRUN, str(ranks), *GPUTIME, *arguments], capture_output=True, text=True, timeout=200
    )
    print(done.stderr)
    return done


def change(capture, rank, **fields):
    [path] = Path(capture).glob(f"rank-{rank}-*/recording.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture(scope="module")
def one_host(fake_drivers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    srun(4, "-o", "job.gputime", *STEPS, env=fake_drivers["13.4"], cwd=folder)
    return folder / "job.gputime"


@pytest.fixture
def hosts(one_host):
    """The same, with each rank on a host of its own."""
    shutil.copytree(one_host, "job.gputime")
    for rank in range(4):
        change("job.gputime", rank, host=f"node{rank}", clock_error_ns=rank * 1_000_000 + 1)
    return "job.gputime"


def test_mpi_ranks_fill_one_capture_and_print_one_report():
    done = mpirun(3, "-o", "job.gputime", *ON_POCL)
    summary = summary_of("job.gputime")
    assert done.returncode == 0 and done.stderr.count("Saved") == 1 and "3 ranks on 1 host" in done.stderr
    assert summary["complete"] and calls_of(summary) == {"add": 6} and len(summary["devices"]) == 1
    assert [process["rank"] for process in summary["processes"]] == [0, 1, 2]
    assert [row["launches"] for row in rows_of("job.gputime", "rank")] == [1, 2, 3]

    again = mpirun(2, "-o", "job.gputime", *ON_POCL)
    assert "holds an earlier job" in one_line(again.stderr) and summary_of("job.gputime") == summary
    assert calls_of(summary_of("job.2.gputime")) == {"add": 3}
    assert_refused(gputime("report", "job.gputime", "job.2.gputime"), "not the parts of one job")

    mpirun(2, "-o", "job.gputime", "--force", *ON_POCL)
    assert (
        calls_of(summary_of("job.gputime")) == {"add": 3}
        and len(list(Path("job.gputime").glob("rank*"))) == 2
    )


def test_a_job_in_format_5_opens_whole():
    capture = CAPTURES / "job.gputime"
    assert summary_of(capture)["complete"] and [row["launches"] for row in rows_of(capture, "rank")] == [1, 2]


def test_without_a_name_a_job_has_one_capture_each_time_it_is_queued(fake_cuda):
    for variables in ({}, {"SLURM_RESTART_COUNT": "1"}, {"SLURM_RESTART_COUNT": "1"}):
        srun(2, *STEPS, env=fake_cuda, **variables)
    assert [calls_of(summary_of(path))["work"] for path in Path().iterdir()] == [20, 20, 20]


def test_what_is_not_a_capture_is_left_alone(fake_cuda):
    Path("results").mkdir()
    Path("results/data").touch()
    assert all("not a capture" in said for said in srun(2, "-o", "results", "--force", *STEPS, env=fake_cuda))
    assert [path.name for path in Path().rglob("*")] == ["results", "data"]


def test_the_straggler_is_named_and_communication_stands_apart(one_host):
    rows = rows_of(one_host, "rank")
    assert [row["compute_ns"] for row in rows] == [10_900_000, 10_900_000, 20_900_000, 10_900_000]
    assert [row["communication_ns"] for row in rows] == [11_000_000, 11_000_000, 1_000_000, 11_000_000]
    assert [row["straggler"] for row in rows] == [False, False, True, False]
    assert by_name(summary_of(one_host)["findings"], "kind")["straggler"]["evidence"]["ranks"] == [2]
    assert re.search(r"^2 .* straggler$", output_of("report", one_host, "--by", "rank"), re.MULTILINE)


def test_hosts_merge_to_what_all_launches_give(hosts, one_host):
    summary, alone = summary_of(hosts), summary_of(one_host)
    for ours, exact in zip(summary["kernels"], alone["kernels"], strict=True):
        for key in (
            "name",
            "calls",
            "gpu_ns",
            "cpu_ns",
            "min_ns",
            "median_ns",
            "p95_ns",
            "max_ns",
            "occupancy",
        ):
            assert ours[key] == exact[key]
    assert [device["host"] for device in summary["devices"]] == [f"node{rank}" for rank in range(4)]
    assert summary["totals"]["launches"] == 80 and summary["provenance"]["median_ns"] == "estimated"
    keys = [row["device"] for row in query(hosts, "SELECT DISTINCT device FROM kernels ORDER BY 1")]
    assert keys == [device["key"] for device in summary["devices"]]
    assert api.load(hosts).summary().to_dict() == summary


def test_every_view_works_on_a_job(hosts):
    assert len(rows_of(hosts, "launch")) == 80 and len(rows_of(hosts, "rank", "--from", "0")) == 4
    assert "work" in output_of("report", hosts, "--kernel", "work") and output_of(
        "report", hosts, "--by", "idle"
    )
    assert output_of("report", hosts, "--format", "legacy").count("method=[ work ]") == 40
    assert gputime("diff", hosts, hosts, "--fail-above", "0").returncode == 0


def test_timelines_follow_the_hosts_clocks_and_say_how_far(hosts):
    first = "SELECT min(start_ns) AS ns FROM kernels WHERE device LIKE 'node3 %'"
    change(
        hosts,
        3,
        start_realtime_ns=json.loads(next(Path(hosts).glob("*/recording.json")).read_text())[
            "start_realtime_ns"
        ]
        + 10**12,
    )
    assert query(hosts, first)[0]["ns"] > 10**12 > summary_of(hosts)["totals"]["wall_ns"]
    assert "by up to 5.00 ms" in gputime("report", hosts, "--format", "perfetto", "-o", "trace").stderr
    assert b"rank 3 stream" in Path("trace").read_bytes()
    change(hosts, 1, clock_error_ns=None)
    assert "by an unknown time" in one_line(output_of("report", hosts, "--format", "html"))


def test_folders_from_nodes_merge_and_missing_ranks_are_named(hosts):
    whole = summary_of(hosts)
    shutil.copytree(hosts, "copied")
    for capture, ranks in ((hosts, "23"), ("copied", "0")):
        for path in Path(capture).glob(f"rank-[{ranks}]-*"):
            shutil.rmtree(path)
    assert json.loads(output_of("report", hosts, "copied", "--format", "json")) == whole
    part = summary_of(hosts)
    assert not part["complete"] and "2 of the job's 4 ranks (2, 3)" in part["warnings"][0]


def test_a_rank_that_died_is_named_and_the_others_are_reported(fake_cuda):
    source = (
        "begin(); launch(kernel('work')); time.sleep(.5); os.environ['SLURM_PROCID'] == '1' and "
        "os.kill(os.getpid(), 9)"
    )
    said = srun(3, "-o", "job.gputime", *script("on_cuda", source), env=fake_cuda)
    assert re.search(r"Rank 1 on \S+: killed by SIGKILL", one_line(said[0])) and said[1:] == ["", ""]
    assert [row["ending"] for row in rows_of("job.gputime", "rank")] == [None, "killed by SIGKILL", None]


def test_the_lowest_rank_reports_where_only_some_are_profiled(fake_cuda):
    (said,) = srun(8, *STEPS, env=fake_cuda, ranks=[5])
    assert "lacks 7 of the job's 8 ranks" in one_line(said) and "INCOMPLETE" not in said


def test_a_shared_gpu_is_sampled_once(fake_gpu):
    srun(3, "-o", "job.gputime", *STEPS, env=fake_gpu, LINGER="2")
    for table, start, end in (("samples", "time_ns", "time_ns"), ("counter_samples", "start_ns", "end_ns")):
        spans = query(
            "job.gputime",
            f"SELECT min({start}) AS a, max({end}) AS b FROM {table} GROUP BY process ORDER BY a",
        )
        assert spans and all(one["b"] <= later["a"] for one, later in itertools.pairwise(spans))
    assert not any("Another" in warning for warning in summary_of("job.gputime")["warnings"])


def test_no_rank_waits_for_the_counters_of_a_shared_gpu(fake_gpu):
    source = """
        begin()
        [launch(kernel("work")) for _ in range(5)]
        open(os.environ["SLURM_PROCID"], "w")
        while not os.path.exists("0") or not os.path.exists("1"):
            time.sleep(0.05)
        time.sleep(0.2)
    """
    said = srun(2, "-o", "job.gputime", "--counters", *script("on_cuda", source), env=fake_gpu)
    assert measured_of(summary_of("job.gputime")) == {"work": (3, 10)} and "Waiting" not in "".join(said)


def test_a_launchers_own_workers_have_their_ranks(fake_cuda):
    workers = 'for n in 0 1 2; do RANK=$n WORLD_SIZE=3 SLURM_PROCID=$n "$@" & done; wait'
    run = record("sh", "-c", workers, "sh", *STEPS, env=fake_cuda)
    assert [(rank["rank"], rank["straggler"]) for rank in run.summary["ranks"]] == [
        (0, False),
        (1, False),
        (2, True),
    ]


def test_the_torchruns_of_several_hosts_are_one_job():
    def job(*words):
        return job_of(["torchrun", *words, "train.py"], {})

    first = job("--nnodes", "2", "--node-rank", "0", "--rdzv_id=5")
    assert first.size == 2 and first == job("--nnodes=2", "--node_rank=1", "--rdzv-id", "5")
    assert first != job("--nnodes=2", "--rdzv-id=6") and job("--nproc-per-node", "8") is None


def test_in_front_of_srun_it_warns():
    Path("srun").symlink_to(shutil.which("true"))
    assert "watches only this one" in one_line(record("./srun").screen)


def test_amd_passes_are_spread_over_the_ranks(fake_rocm):
    program = script("on_hip", "open('runs', 'a').write('x'); [hip_launch('k') for _ in range(2)]")
    options = ["-o", "job.gputime", "--metrics", "FetchSize,WriteSize,CacheHit", *program]
    srun(2, *options, env=fake_rocm)
    summary = summary_of("job.gputime")
    metrics = summary["kernels"][0]["metrics"]
    assert (metrics["FetchSize"], metrics["WriteSize"], metrics["CacheHit"]) == (256, 128, 50)
    assert Path("runs").read_text() == "xx" and summary["complete"]
    raw = ",".join(f"GRBM_{name}" for name in "ABCDE")
    assert all("cannot run again" in said for said in srun(2, "--metrics", raw, *program, env=fake_rocm))


def test_dask_gives_the_same(hosts, one_host):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as cluster:
        for capture in (hosts, one_host):
            there = output_of("report", capture, "--format", "json", "--scheduler", cluster.scheduler_address)
            assert json.loads(there) == summary_of(capture)
        assert sum("part" in task for task in cluster.scheduler.task_prefixes) > 0
    assert_refused(gputime("report", hosts, "--scheduler", "127.0.0.1:port"), "No Dask scheduler")


def test_a_terminal_gets_a_progress_bar(hosts):
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-m", "gputime", "report", hosts], stderr=theirs, check=True)
    assert b"4/4" in os.read(ours, 1 << 16)
