"""One sandbox for each test process, and a guard against the developer's own AWS settings."""

import os

import pytest

from steady_ecs_sandbox.clock import DEFAULT_SPEED
from steady_ecs_sandbox.engine import toolchain


def pytest_runtest_setup(item):
    if item.get_closest_marker("pinned_engine") and toolchain.uses_own_engine():
        pytest.skip(f"peculiar to Pulumi {toolchain.PINS['pulumi'].version} or the sandbox's bridge")


@pytest.fixture(scope="session", autouse=True)
def _no_real_aws():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def sandbox():
    """Not reset: for fixtures that outlive one test."""
    from steady_ecs_sandbox import Sandbox

    with Sandbox() as box:
        yield box


@pytest.fixture
def box(sandbox):
    """A fresh account whose clock moves only when told to."""
    sandbox.clock.speed = 0
    sandbox.reset()
    return sandbox


@pytest.fixture
def live_box(sandbox):
    """A fresh account whose clock runs, for the engine and other subprocesses."""
    sandbox.clock.speed = DEFAULT_SPEED
    sandbox.reset()
    return sandbox
