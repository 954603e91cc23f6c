"""Users' programs import these names. Add to them with care, and never remove or rename one."""

import ast
import importlib
import inspect

import pytest

import steady_ecs

PUBLIC = {
    "steady_ecs": """
        Image PipelineRole Repository Service TaskDefinition
        load_task_definition moved_from services_from_config with_shield
        InputError SteadyEcsError
        CloudMap Domain LoadBalancer Route Scaling ScheduledTask ServiceRole Strategy
        CapacityProviderArgs CloudMapArgs ContainerArgs EfsArgs EndpointArgs FireLensArgs HealthCheckArgs
        ImageArgs ImageMode LoadBalancerArgs LogRouterArgs MountArgs OneOffArgs OtherServiceArgs
        PipelineRoleArgs PlacementArgs PlacementStrategyArgs PortArgs QueueArgs RegistryLoginArgs
        RepositoryArgs RetentionRule RouteArgs ScalingArgs ScalingScheduleArgs ScheduledTaskArgs SecretArgs
        ServiceArgs ServiceConnectArgs StrategyArgs TaskDefinitionArgs VolumeArgs
    """,
    "steady_ecs.automation": """
        EcsStack promote run_waves
        OperationError WavesError
        Cause Result ServicePreview ServiceState Verdict WavesResult
    """,
    "steady_ecs_policies": "pack_directory policies",
    "steady_ecs_sandbox": "Call PushedImage Sandbox",
}


@pytest.mark.parametrize("package", PUBLIC)
def test_the_public_names_are_these_and_each_one_loads(package):
    module = importlib.import_module(package)
    assert sorted(module.__all__) == sorted(PUBLIC[package].split())
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_type_checkers_see_the_names_that_load_lazily():
    seen = {
        alias.asname: getattr(importlib.import_module(node.module), alias.name)
        for node in ast.walk(ast.parse(inspect.getsource(steady_ecs)))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    assert seen == {name: getattr(steady_ecs, name) for name in steady_ecs.__all__}
