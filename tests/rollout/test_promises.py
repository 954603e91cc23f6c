"""Random histories, which `histories/history.py` describes. STEADY_ECS_SEEDS chooses the seeds."""

import os
import re

import pytest

from tests.rollout.histories.history import KINDS, play


def seeds(text):
    first, _, end = text.partition(":")
    if not re.fullmatch(r"\d+(:\d+)?", text) or (end and int(end) <= int(first)):
        raise pytest.UsageError(f"{text!r} names no seeds. Give one, as in 700, or a range, as in 0:500.")
    return range(int(first), int(end or int(first) + 1))


SEEDS = seeds(os.environ.get("STEADY_ECS_SEEDS", "0:12"))
pytestmark = pytest.mark.real_polls  # Each history chooses its own pace.


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold_over_a_random_history(box, kind, seed):
    for broken in play(box, kind, seed).broken:
        pytest.fail(f"{broken}\n{broken.story}\nTo replay it: make histories SEEDS={seed}", pytrace=False)
