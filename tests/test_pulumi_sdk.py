"""What `steady_ecs.pulumi_sdk` needs of the installed SDK. Each test fails if a private name goes or changes."""

import ast
import asyncio
import re
from contextlib import nullcontext
from pathlib import Path

import pulumi
import pulumi_aws as aws
import pytest

import steady_ecs
from steady_ecs import pulumi_sdk
from steady_ecs.pulumi_sdk import Resolved, output_of, outputs_awaited_together, resolve, wait_for
from tests.support.mocks import run_mocked

PACKAGE = Path(steady_ecs.__file__).parent
HOST = Path(pulumi.dynamic.__file__).with_name("__main__.py").read_text()


def test_an_output_can_be_taken_apart_and_made_again():
    def program():
        cluster = aws.ecs.Cluster("main", name="main")
        secret = wait_for(resolve(pulumi.Output.secret(cluster.name)))
        assert secret == Resolved("main", is_known=True, is_secret=True, resources={cluster})
        assert not wait_for(resolve(pulumi.Output.from_input(pulumi.UNKNOWN))).is_known
        for parts in (secret, Resolved(None, is_known=False)):
            assert wait_for(resolve(output_of(asyncio.sleep(0, parts)))) == parts

    run_mocked(program)


def test_the_texts_that_an_output_turns_into_are_known():
    def program():
        output = pulumi.Output.from_input("a")
        for text, start in zip((repr(output), str(output)), pulumi_sdk.texts_of_an_output(), strict=True):
            assert text.startswith(start)

    run_mocked(program)


def test_a_failure_inside_an_output_fails_the_program():
    async def fails():
        raise pulumi.RunError("planted")

    with pytest.raises(pulumi.RunError, match="planted"):
        run_mocked(lambda: output_of(fails()))


def test_a_resource_keeps_its_aliases_as_urns():
    def program():
        options = pulumi.ResourceOptions(aliases=[pulumi.Alias(name="old")])
        (alias,) = pulumi_sdk.aliases_of(pulumi.ComponentResource("test:index:Thing", "new", None, options))
        assert wait_for(resolve(alias)).value.endswith("test:index:Thing::old")
        assert pulumi_sdk.aliases_of(pulumi.resource.DependencyResource("urn:pulumi:a::b::c::d")) == []

    run_mocked(program)


def test_argument_classes_are_told_from_other_values():
    assert pulumi_sdk.is_arguments_object(aws.ecr.RepositoryArgs())
    assert not pulumi_sdk.is_arguments_object({})


def test_mocks_are_noticed():
    seen = []
    run_mocked(lambda: seen.append(pulumi_sdk.is_mocked()))
    assert (seen, pulumi_sdk.is_mocked()) == ([True], False)


def test_the_engine_can_be_asked_for_a_resources_state():
    def program():
        record = wait_for(resolve(pulumi_sdk.state_of(aws.Provider("other", profile="ops"))))
        assert record.value["state"]["profile"] == "ops"

    run_mocked(program)


def test_the_provider_process_has_a_thread_pool_and_formats_failures_with_the_traceback_module():
    assert "ThreadPoolExecutor(" in HOST
    if "format_exc" in HOST:  # Older SDKs show no traceback.
        assert "\nimport traceback\n" in HOST and "traceback.format_exc(" in HOST


def test_no_other_module_uses_private_api():
    private_use = re.compile(
        r"\.(future|is_known|resources)\(|\._(aliases|data|from_data|max_workers)\b|_pulumi_input_type"
        r"|pulumi\.runtime\.\w+\.\w|pulumi:pulumi:getResource"
    )
    public_modules = {"pulumi", "pulumi.automation", "pulumi.dynamic"}
    for path in set(PACKAGE.rglob("*.py")) - {Path(pulumi_sdk.__file__)}:
        source = path.read_text()
        assert not private_use.search(source), path
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "pulumi":
                assert node.module in public_modules, path


def test_outputs_that_are_awaited_together_are_one_to_the_sdk_and_are_all_awaited():
    finished = []

    async def slow(number):
        await asyncio.sleep(0.05)
        finished.append(number)
        return Resolved(number)

    def program():
        before = len(pulumi.runtime.settings.SETTINGS.outputs)
        with outputs_awaited_together():
            for number in range(20):
                output_of(slow(number))
        assert len(pulumi.runtime.settings.SETTINGS.outputs) == before + 1

    run_mocked(program)
    assert sorted(finished) == list(range(20))


def test_a_failure_among_outputs_that_are_awaited_together_does_not_wait_for_the_others():
    async def fails():
        raise pulumi.RunError("planted")

    def program():
        released = asyncio.Event()

        async def slow():
            return Resolved(await asyncio.wait_for(released.wait(), 30))

        with outputs_awaited_together():
            other, _ = output_of(slow()), output_of(fails())
        with pytest.raises(pulumi.RunError, match="planted"):
            wait_for(pulumi.runtime.stack.wait_for_rpcs())
        released.set()
        assert wait_for(resolve(other)).value is True

    run_mocked(program)


def test_a_service_leaves_the_sdk_few_outputs_to_go_through():
    """The time of a large stack's preview grows with the square of this number."""

    def program():
        before = len(pulumi.runtime.settings.SETTINGS.outputs)
        steady_ecs.Service("web", cluster="main", subnets=["a"], containers={"app": {"image": "nginx:1.27"}})
        assert len(pulumi.runtime.settings.SETTINGS.outputs) - before < 5

    run_mocked(program)


class FakeEngine:
    def __init__(self):
        self.messages = []

    def Log(self, request):
        self.messages.append(request.message)


@pytest.mark.parametrize("is_preview", [True, False])
def test_only_a_previews_debug_lines_are_batched_and_none_is_lost(monkeypatch, is_preview):
    engine, order = FakeEngine(), []

    async def child():
        for line in ("one", "two"):
            pulumi.log.debug(line)
        pulumi.log.warn("at once")
        order.append("child")

    def program():
        settings = pulumi.runtime.settings.SETTINGS
        monkeypatch.setattr(pulumi_sdk, "is_mocked", lambda: False)
        monkeypatch.setattr(pulumi.runtime, "is_dry_run", lambda: is_preview)
        monkeypatch.setattr(pulumi_sdk, "_is_inline", lambda: False)
        settings.engine = engine
        with pulumi_sdk.quick_in_preview():
            pulumi.Output.from_input(child())
        assert settings.engine is engine
        order.append("program")

    run_mocked(program)
    ours = [message for message in engine.messages if message.split()[0] in ("one", "two", "at")]
    assert ours == (["at once", "one\ntwo"] if is_preview else ["one", "two", "at once"])
    assert order == (["child", "program"] if is_preview else ["program", "child"])


def test_source_positions_are_the_same_when_they_are_remembered():
    def trace():
        return pulumi.runtime.resource._get_stack_trace()

    class Nested:
        def __init__(self, depth=3):
            self.trace = Nested(depth - 1).trace if depth else trace()

    pulumi_sdk._source_positions.clear()
    traces = []
    for context in (
        nullcontext,
        pulumi_sdk._remembering_source_positions,
        pulumi_sdk._remembering_source_positions,
    ):
        with context():
            traces.append(Nested().trace)
    assert traces[0].frames and traces[0] == traces[1] == traces[2] and pulumi_sdk._source_positions


@pytest.mark.parametrize("fails", [False, True])
def test_the_end_of_a_program_and_its_exception_are_noticed(fails):
    seen, error = [], ValueError("planted")

    async def look():
        await asyncio.sleep(0.05)
        try:
            seen.append(pulumi_sdk.has_program_ended(asyncio.all_tasks()))
        except ValueError as raised:
            seen.append(raised)
        return Resolved(None)

    def program():
        wait_for(look())
        output_of(look())
        if fails:
            raise error

    with pytest.raises(ValueError, match="planted") if fails else nullcontext():
        run_mocked(program)
    assert seen == [False, error if fails else True]


def test_the_sdk_waits_for_the_engine_in_threads_of_its_runtime():
    """`is_engine_busy` looks for those. The engine tests of applications show that it finds them."""
    source = Path(pulumi.runtime.resource.__file__).read_text()
    assert "run_in_executor" in source and "await monitor.RegisterResource" not in source
    assert not pulumi_sdk.is_engine_busy()


def test_a_components_ancestors_and_its_inherited_protection_are_found():
    def program():
        top = pulumi.ComponentResource("test:index:Top", "top", None, pulumi.ResourceOptions(protect=True))
        shop = pulumi.ComponentResource("test:index:Shop", "shop", None, pulumi.ResourceOptions(parent=top))
        other = pulumi.ComponentResource("test:index:Other", "other")
        assert pulumi_sdk.ancestors_of(shop) == [top, shop]
        assert pulumi_sdk.is_protected(shop) and not pulumi_sdk.is_protected(other)

    run_mocked(program)
