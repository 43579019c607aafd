"""Two ranks on one real GPU. tests/test_jobs.py has the twins on the fake."""

import pytest

from support import calls_of, query, record, srun, summary_of

pytestmark = pytest.mark.gpu


def test_they_fill_one_capture_and_the_gpu_is_sampled_once(program):
    alone = record(program("known"), "200").summary
    said = srun(2, "-o", "job.gputime", program("known"), "200", env={})
    summary = summary_of("job.gputime")
    print(*said)
    assert summary["complete"] and "2 ranks" in said[0] and not said[1]
    assert calls_of(summary) == {name: 2 * calls for name, calls in calls_of(alone).items()}
    (device,) = summary["devices"]
    assert device["busy_ns"] <= summary["totals"]["wall_ns"] and device["counters"]
    twice = "FROM counter_samples QUALIFY start_ns < lag(end_ns) OVER (ORDER BY start_ns) - 50000"
    assert not query("job.gputime", twice)


def test_one_of_them_gets_the_counters(program):
    srun(2, "-o", "job.gputime", "--counters", program("known"), env={})
    assert len(query("job.gputime", "SELECT DISTINCT process FROM metrics")) >= 1
