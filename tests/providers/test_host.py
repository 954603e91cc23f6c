"""How providers print, fail and get threads in Pulumi's provider process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pulumi
import pytest

from steady_ecs.errors import InputError
from steady_ecs.providers.host import Failed, Provider, say, without_traceback
from steady_ecs.providers.rollout import RolloutProvider
from steady_ecs.pulumi_sdk import widen_provider_threads
from tests.support.stacks import Stack


def test_a_worker_can_widen_its_own_pool():
    everyone = threading.Barrier(20, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        assert pool.submit(widen_provider_threads, 20).result()
        assert sorted(pool.map(lambda _: everyone.wait(), range(20))) == list(range(20))


def test_a_host_that_cannot_be_widened_gets_a_warning(capfd):
    RolloutProvider().configure(None)
    assert "only four rollouts run at once" in capfd.readouterr().out


def test_state_from_a_newer_release_is_refused():
    (failure,) = RolloutProvider().check({"version": 2.0}, {"version": 1.0}).failures
    assert "newer steady-ecs" in failure.reason


COMMANDS = "<{% if user %}>\n  ::error::x\nsee ##[error]y"
DISARMED = "<{\\% if user %}>\n  :\\:error::x\nsee #\\#[error]y"


def test_every_way_out_of_a_provider_disarms_commands(capfd):
    class Refusing(Provider):
        def derive(self, olds, news):
            raise InputError(COMMANDS)

    say("", COMMANDS)
    assert capfd.readouterr().out == f"{DISARMED}\n"
    assert Refusing().check({}, {}).failures[0].reason == DISARMED
    assert str(Failed(COMMANDS)).strip() == DISARMED
    with pytest.raises(Failed) as refusal, without_traceback():
        raise InputError(COMMANDS)
    assert str(refusal.value).strip() == DISARMED
    with pytest.raises(RuntimeError, match="Traceback") as bug, without_traceback():
        raise ValueError(COMMANDS)
    assert DISARMED in str(bug.value) and "<{%" not in str(bug.value)


def test_a_bug_is_not_taken_for_a_report():
    with pytest.raises(KeyError), without_traceback():
        raise KeyError("service")


@pytest.mark.engine
def test_a_failed_up_shows_our_report_as_text_and_only_other_failures_have_frames(live_box, tmp_path):
    logs = ["<{% if user %}>", "::error::planted", "##[error]planted"]
    image = live_box.push("web:v1", behaviour="crash", logs=logs).reference
    program = f"""
        import pulumi
        from steady_ecs import Service

        class Theirs(pulumi.dynamic.ResourceProvider):
            def create(self, props):
                raise ValueError("their own mistake")

        class Thing(pulumi.dynamic.Resource):
            pass

        web = Service("web", cluster="sandbox", subnets={live_box.subnets!r}, vpc_id={live_box.vpc_id!r},
                      containers={{"app": {{"image": {image!r}}}}})
        Thing(Theirs(), "theirs", {{}}, pulumi.ResourceOptions(depends_on=[web.service]))
    """
    result = Stack(live_box, tmp_path, program).up(
        expect_failure=True, color="always", continue_on_error=True
    )
    errors = {
        note["urn"].rpartition("::")[2]: note["message"]
        for event in result.events
        if (note := event.get("diagnosticEvent")) and note["severity"] == "error" and "urn" in note
    }
    assert "<{\\% if user %}>" in errors["web"] and 'File "' not in errors["web"]
    assert "their own mistake" in errors["theirs"]
    if "_abort_with_traceback" in Path(pulumi.dynamic.__file__).with_name("__main__.py").read_text():
        assert "in create" in errors["theirs"]  # Older SDKs show nobody's frames.
    assert "panic" not in result.output and "##[" not in result.output
    assert not any(line.lstrip().startswith("::") for line in result.output.splitlines())
