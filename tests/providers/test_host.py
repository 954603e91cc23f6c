"""The private corner of the standard library that the providers lean on."""

import threading
from concurrent.futures import ThreadPoolExecutor

from steady_ecs.providers.host import widen_thread_pool
from steady_ecs.providers.rollout import RolloutProvider


def test_a_worker_can_widen_its_own_pool():
    everyone = threading.Barrier(20, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        assert pool.submit(widen_thread_pool).result()
        assert sorted(pool.map(lambda _: everyone.wait(), range(20))) == list(range(20))


def test_a_host_that_cannot_be_widened_gets_a_warning(capfd):
    RolloutProvider().configure(None)
    assert "only four rollouts run at once" in capfd.readouterr().out


def test_state_from_a_newer_release_is_refused():
    (failure,) = RolloutProvider().check({"version": 2.0}, {"version": 1.0}).failures
    assert "newer steady-ecs" in failure.reason
