"""What a Service declares for an application, its migration and its scheduled tasks."""

import json
import re

import pulumi
import pytest

from steady_ecs import Service
from steady_ecs.model.one_off import OneOff
from steady_ecs.rollout.options import RolloutOptions
from tests.support.mocks import REGISTRY, WithArns, run_mocked

APP = {"image": f"{REGISTRY}/app:v1", "image_mode": "pipeline"}
PROXY = {"image": "nginx:1", "port": 80}
MIGRATE = {"command": ["migrate"]}
NIGHTLY = {"schedule": "rate(1 day)", "command": ["report"]}


def declared(name="web", **arguments):
    """An argument that is a function is called in the program, where it can make Outputs."""

    def program():
        given = {key: value() if callable(value) else value for key, value in arguments.items()}
        Service(name, **{"cluster": "main", "assign_public_ip": True, "containers": {"app": APP}} | given)

    return run_mocked(program, WithArns())


def revealed(value):
    return value["value"] if pulumi.runtime.rpc.is_rpc_secret(value) else value


def owners(mocks):
    containers = json.loads(revealed(mocks.inputs("TaskDefinition")["web"]["containerDefinitions"]))
    return {one["name"]: json.loads(one["dockerLabels"]["steady-ecs.ownership"]) for one in containers}


def run_step(mocks):
    (machine,) = mocks.inputs("StateMachine").values()
    return json.loads(machine["definition"])["States"]["Run"]["Parameters"]


@pytest.mark.parametrize("name", ["web", "web (é)", "aws:web", "w" * 300])
def test_a_members_tags_are_ones_that_ecs_accepts(name):
    mocks = declared(name, application="shop", service_name="web", log_group=False)
    tags = mocks.inputs("Service")[name]["tags"]
    assert tags["steady-ecs:application"] == "shop"
    assert re.fullmatch(r"(?!aws:)[\w =.:/+@-]{1,256}", tags["steady-ecs:member"], re.ASCII)
    assert name != "web" or tags["steady-ecs:member"] == "web"


def test_a_releases_migration_reaches_both_the_rollout_and_the_command():
    migration = MIGRATE | {"when": "release", "memory": 4096, "capacity_providers": [{"name": "FARGATE"}]}
    mocks = declared(containers={"proxy": PROXY, "app": APP}, before_rollout=migration, stable_for=180)
    expected = OneOff(**migration, cpu=512)
    options = RolloutOptions.from_arguments(mocks.inputs("Rollout")["web"])
    assert (options.before_rollout, options.stable_for) == (expected, 180)
    assert OneOff(**owners(mocks)["app"]["before_rollout"]) == expected
    assert "before_rollout" not in owners(mocks)["proxy"]


def test_of_another_migration_the_template_says_only_that_it_exists():
    (owner,) = owners(declared(before_rollout=MIGRATE | {"environment": {"A": "b"}})).values()
    assert (owner["before_rollout"], owner["version"]) == ({"when": "update"}, 1)


def test_a_migrations_secret_variable_is_named_and_stays_secret():
    def migration():
        variables = {"URL": pulumi.Output.secret("hunter2"), "MODE": pulumi.Output.from_input("up")}
        return MIGRATE | {"when": "release", "environment": variables}

    mocks = declared(before_rollout=migration)
    holders = {
        (each.typ.rpartition(":")[2], key): value
        for each in mocks.resources
        for key, value in each.inputs.items()
        if "hunter2" in json.dumps(value)
    }
    assert {kind for kind, _ in holders} == {"TaskDefinition", "Replacement", "Rollout"}
    assert [place for place, value in holders.items() if not pulumi.runtime.rpc.is_rpc_secret(value)] == []
    assert owners(mocks)["app"]["before_rollout"]["secret_variables"] == ["URL"]


@pytest.mark.parametrize(
    ("service", "own", "size"),
    [
        ({}, {"memory": 2048}, ("256", "2048")),
        ({}, {"memory": 8192}, ("1024", "8192")),
        ({}, {"cpu": 2048}, ("2048", "4096")),
        ({"cpu": 1024, "memory": 8192}, {"cpu": 2048}, ("2048", "8192")),
        ({"cpu": 1024, "memory": 8192}, {"memory": 512}, ("256", "512")),
    ],
)
def test_the_half_of_a_size_that_is_left_out_is_one_that_fargate_has(service, own, size):
    overrides = run_step(declared(scheduled_tasks={"nightly": NIGHTLY | own}, **service))["Overrides"]
    assert (overrides["Cpu"], overrides["Memory"]) == size


def test_a_scheduled_task_runs_in_the_pipelines_container_with_its_own_memory_and_capacity():
    own = {"memory": 2048, "environment": {"A": "b"}, "capacity_providers": [{"name": "FARGATE_SPOT"}]}
    containers = {"proxy": PROXY, "app": APP | {"memory": 256}}
    step = run_step(declared(containers=containers, scheduled_tasks={"nightly": NIGHTLY | own}))
    assert step["Overrides"]["ContainerOverrides"] == [
        {"Name": "app", "Command": ["report"], "Environment": [{"Name": "A", "Value": "b"}], "Memory": 2048}
    ]
    assert step["CapacityProviderStrategy"] == [{"CapacityProvider": "FARGATE_SPOT", "Weight": 1, "Base": 0}]
    assert "LaunchType" not in step


@pytest.mark.parametrize("place", ["before_rollout", "scheduled_tasks.nightly"])
@pytest.mark.parametrize(
    ("own", "service", "problem"),
    [
        ({"cpu": 256, "memory": 4096}, {}, ".memory: Fargate has no task with 4096 MiB and cpu 256"),
        ({"cpu": 300}, {}, ".cpu: 300 is not a Fargate size"),
        ({"memory": 0}, {}, ".memory: 0 is too small"),
        ({"timeout": 0}, {}, ".timeout: 0 is "),
        ({"environment": {"A": "é" * 8200}}, {}, ": the command and its variables take"),
        ({"environment": {"": "a"}}, {}, ".environment: a variable has no name"),
        ({"capacity_providers": [{"name": "mine"}]}, {}, ".capacity_providers: 'mine' needs launch_type"),
        ({"capacity_providers": []}, {}, ".capacity_providers: is empty"),
        ({"container": "ap"}, {}, ".container: there is no container 'ap'"),
        ({}, {"containers": {"a": APP, "b": APP}}, ".container: say which container"),
        (
            {"cpu": 256, "memory": 512},
            {"containers": {"app": APP, "proxy": PROXY | {"memory_reservation": 1024}}},
            ": the containers do not fit in this size",
        ),
    ],
)
def test_what_run_task_would_refuse_is_refused_in_preview(place, own, service, problem):
    given = MIGRATE | own if place == "before_rollout" else {"nightly": NIGHTLY | own}
    with pytest.raises(pulumi.RunError, match=re.escape(place + problem)):
        declared(**{place.partition(".")[0]: given}, **service)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"application": "my shop"}, "application: 'my shop' is not an application's name"),
        ({"application": "shop", "tags": {f"k{n}": "v" for n in range(48)}}, "tags: has 48 tags"),
        ({"stable_for": -1}, "stable_for: -1 is too small"),
        (
            {
                "containers": {"app": APP, "tools": APP | {"essential": False}},
                "scheduled_tasks": {"nightly": NIGHTLY | {"container": "tools"}},
            },
            "scheduled_tasks.nightly.container: is not essential",
        ),
    ],
)
def test_bad_arguments_are_refused(arguments, problem):
    with pytest.raises(pulumi.RunError, match=re.escape(problem)):
        declared(**arguments)


@pytest.mark.parametrize(
    ("policy", "timeout", "needs_copy"),
    [
        ({"restartPolicy": {"enabled": True}}, 301, True),
        ({"restartPolicy": {"enabled": True}}, 300, False),
        ({"restart_policy": {"enabled": True, "restart_attempt_period": 60}}, 61, True),
        ({"restartPolicy": {"enabled": False}}, 3600, False),
    ],
)
def test_a_schedule_may_register_revisions_only_if_a_restart_policy_could_repeat_it(
    policy, timeout, needs_copy
):
    tasks = {"nightly": NIGHTLY | {"timeout": timeout}}
    mocks = declared(containers={"app": APP | {"container_args": policy}}, scheduled_tasks=tasks)
    (machine,) = mocks.inputs("StateMachine").values()
    assert ("registerTaskDefinition" in machine["definition"]) is needs_copy
    assert ("ecs:RegisterTaskDefinition" in str(mocks.inputs("RolePolicy"))) is needs_copy


def test_schedules_in_two_containers_share_one_copy_of_the_revision():
    app = APP | {"container_args": {"restartPolicy": {"enabled": True}}}
    tasks = {name: NIGHTLY | {"container": name} for name in ("a", "b")}
    machines = declared(containers={"a": app, "b": app}, scheduled_tasks=tasks).inputs("StateMachine")
    first, second = (json.loads(one["definition"])["States"]["RegisterCopy"] for one in machines.values())
    assert first == second


class WithAllTags(WithArns):
    """Adds a provider's default tag."""

    def new_resource(self, args):
        id_, state = super().new_resource(args)
        return id_, state | {"tagsAll": {"stage": "prod", **state.get("tags", {})}}


@pytest.mark.parametrize(
    ("source", "sent"),
    [
        ("SERVICE", {"Tags": [{"Key": "stage", "Value": "prod"}, {"Key": "team", "Value": "shop"}]}),
        ("TASK_DEFINITION", {"PropagateTags": "TASK_DEFINITION"}),
        ("NONE", {}),
    ],
)
def test_a_scheduled_task_has_the_tags_that_the_services_own_tasks_get(source, sent):
    def program():
        given = {"tags": {"team": "shop"}, "service_args": {"propagate_tags": source}}
        given |= {"containers": {"app": APP}, "scheduled_tasks": {"nightly": NIGHTLY}}
        Service("web", cluster="main", assign_public_ip=True, **given)

    mocks = run_mocked(program, WithAllTags())
    assert {key: value for key, value in run_step(mocks).items() if "Tags" in key} == sent
    assert ("ecs:TagResource" in str(mocks.inputs("RolePolicy"))) == bool(sent)
