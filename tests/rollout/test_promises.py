"""Random histories, judged by a model that shares nothing with the product. `histories/judge.py` has the promises.

STEADY_ECS_SEEDS=0:2000 runs that range of seeds instead of the sample.
"""

import os
import random

import pytest

from tests.rollout.histories.application import ApplicationHistory
from tests.rollout.histories.history import History


def seeds(sample):
    first, last = os.environ.get("STEADY_ECS_SEEDS", f"0:{sample}").split(":")
    return range(int(first), int(last))


def play(kind, box, seed, monkeypatch):
    dice = random.Random(seed)
    # Slow polls miss more of what happens between them, and make the test quick.
    monkeypatch.setattr("steady_ecs.rollout.watch.POLL_SECONDS", dice.choice([20, 50, 100]))
    history = kind(box, dice)
    try:
        for _ in range(kind.STEPS):
            history.step()
    except Exception as error:
        error.add_note("\n".join([*history.log, history.last_text]))
        raise


@pytest.mark.parametrize("seed", seeds(25))
def test_the_promises_hold_over_a_random_history(box, seed, monkeypatch):
    play(History, box, seed, monkeypatch)


@pytest.mark.parametrize("seed", seeds(6))
def test_an_application_moves_as_one_over_a_random_history(box, seed, monkeypatch):
    """Its services roll in threads, so a seed does not always give the same order of calls."""
    play(ApplicationHistory, box, seed, monkeypatch)
