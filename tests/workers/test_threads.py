import time
from itertools import count
from threading import Barrier, get_ident

import pytest

from workers.core.threads import in_parallel, sharing_cores, with_progress


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setenv("GAMETRICS_THREADS", "3")


def test_nested_work_keeps_its_order_and_stays_within_the_cores():
    threads = set()

    def leaf(number):
        threads.add(get_ident())
        time.sleep(0.001)
        return number

    def work(item, _):
        return [*in_parallel(lambda n: sum(in_parallel(leaf, range(n))), range(item))]

    assert with_progress(work, range(9), print) == [
        [n * (n - 1) // 2 for n in range(item)] for item in range(9)
    ]
    assert 1 < len(threads) <= 3


def test_long_tasks_may_itself_run_on_the_pool():
    def whole(count):
        return with_progress(lambda n, _: sum(in_parallel(abs, range(n))), range(count), print)

    assert list(in_parallel(whole, [4] * 6)) == [[0, 0, 1, 3]] * 6


def test_a_failure_stops_the_other_tasks():
    def work(item, progress):
        for step in count():
            progress(0)
            if (item, step) == (0, 50):
                raise ValueError("broken")
            time.sleep(0.001)

    with pytest.raises(ValueError, match="broken"):
        with_progress(work, range(5), lambda _: None)


def test_nothing_still_runs_once_the_consumer_has_left():
    running = []

    def slow(number):
        running.append(number)
        time.sleep(0.02 * number)
        running.remove(number)

    results = in_parallel(slow, range(20))
    next(results)
    results.close()
    assert running == []


def test_idle_threads_help_a_long_task_with_its_own_items():
    meeting = Barrier(3, timeout=30)  # it opens only if three threads hold an item at once

    def task(count, _):
        return len({*in_parallel(lambda _: meeting.wait(), range(count))})

    assert with_progress(task, [3, 0], print) == [3, 0]


def test_work_keeps_to_the_cores_that_are_free():
    running, most = set(), []

    def leaf(_):
        running.add(get_ident())
        time.sleep(0.002)
        most.append(len(running))
        running.remove(get_ident())

    with sharing_cores(4, lambda: 2):
        list(in_parallel(lambda _: list(in_parallel(leaf, range(5))), range(8)))
    assert max(most) <= 2
