"""A Pulumi secret in an argument is recorded for masking, or refused where it cannot be kept."""

import json

import pulumi
import pytest
from pulumi import Output

from steady_ecs import PipelineRole, Repository, Service, TaskDefinition, services_from_config
from steady_ecs.model.diff import differences
from steady_ecs.model.ownership import merge, secret_values
from steady_ecs.model.revision import Revision
from steady_ecs.providers.host import plain
from steady_ecs.rollout.options import RolloutOptions
from tests.support.mocks import Echo, run_mocked
from tests.support.stacks import Stack

SECRET = "postgres://u:hunter2@db"
WEB = {"cluster": "main", "assign_public_ip": True}
APP = {"image": "nginx:1.27"}
ROUTER = {"image": "fluent-bit:3", "log_router": {}}
NO_TEMPLATE = Revision("web-template:0", {})


def revealed(value):
    return value["value"] if pulumi.runtime.rpc.is_rpc_secret(value) else value


def template_in(mocks):
    containers = json.loads(revealed(mocks.inputs("TaskDefinition")["web"]["containerDefinitions"]))
    return Revision("web-template:1", {"containerDefinitions": containers})


def migration_in(mocks):
    declared = revealed(mocks.inputs("Rollout")["web"]["before_rollout"])
    return RolloutOptions.from_arguments(plain({"before_rollout": declared})).before_rollout


def template_with(fields):
    """`fields` is called in the program, where it can make Outputs."""

    def program():
        given = fields()
        router = {"router": ROUTER} if "firelens" in given else {}
        Service("web", **WEB, containers={"app": APP | given, **router})

    return template_in(run_mocked(program))


def splunk(token):
    return {"logConfiguration": {"logDriver": "splunk", "options": {"splunk-token": token}}}


PLACES = {
    "a word of the command": lambda secret: {"command": ["serve-all", secret(SECRET)]},
    "the whole command": lambda secret: {"command": secret(["sh", "-c", SECRET])},
    "the entry point": lambda secret: {"entry_point": [secret(SECRET)]},
    "a label": lambda secret: {"docker_labels": {"com.example.url": secret(SECRET), "team": "payments"}},
    "all labels": lambda secret: {"docker_labels": secret({"url": SECRET})},
    "a health check in a shell": lambda secret: {"health_check": {"command": secret(SECRET)}},
    "a word of a health check": lambda secret: {"health_check": {"command": ["probe-it", secret(SECRET)]}},
    "a FireLens option": lambda secret: {"firelens": {"options": {"Name": "http", "URI": secret(SECRET)}}},
    "a router's option": lambda secret: {"log_router": {"options": {"config-file-value": secret(SECRET)}}},
    "a log option": lambda secret: {"container_args": splunk(secret(SECRET))},
    "any other field": lambda secret: {"container_args": {"working_directory": secret(SECRET)}},
    "a variable": lambda secret: {"environment": {"URL": secret(SECRET), "MODE": "production"}},
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_the_template_and_its_revisions_each_say_what_to_mask(place):
    template = template_with(lambda: place(Output.secret))
    assert secret_values(template) == {SECRET}
    assert secret_values(NO_TEMPLATE, Revision("web:1", merge(template, {}))) == {SECRET}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_marking_a_value_as_secret_deploys_nothing_and_keeps_the_format(place):
    unmarked = template_with(lambda: place(Output.from_input))
    marked = template_with(lambda: place(Output.secret))
    assert secret_values(unmarked) == set()
    assert differences(merge(unmarked, {}), merge(marked, {})) == []
    assert json.loads(marked.containers["app"]["dockerLabels"]["steady-ecs.ownership"])["version"] == 1


def test_a_revision_from_before_the_marks_is_masked_by_the_templates():
    template = template_with(lambda: {"command": ["serve", Output.secret(SECRET)]})
    old = Revision("web:1", {"containerDefinitions": [{"name": "app", "command": ["serve", "old-password"]}]})
    assert secret_values(template, old) == {SECRET, "old-password"}


def test_a_short_word_is_masked_if_it_is_a_secret_itself():
    assert secret_values(template_with(lambda: {"command": ["pin", Output.secret("4711")]})) == {"4711"}


@pytest.mark.parametrize("text", ["{", "7", '[7, [["x"]], ["command", 9], {}]'])
def test_a_label_that_another_tool_has_garbled_is_skipped(text):
    labels = {"steady-ecs.secret-fields": text, "steady-ecs.secret-variables": text}
    container = {"name": "app", "command": ["serve"], "dockerLabels": labels}
    assert secret_values(NO_TEMPLATE, Revision("web:1", {"containerDefinitions": [container]})) == set()


@pytest.mark.parametrize("when", ["update", "release"])
def test_a_migrations_secret_words_and_variables_are_masked(when):
    def program():
        secrets = {
            "command": ["migrate", Output.secret(SECRET)],
            "environment": {"KEY": Output.secret("k3y")},
        }
        Service("web", **WEB, containers={"app": APP}, before_rollout={"when": when, **secrets})

    mocks = run_mocked(program)
    assert migration_in(mocks).secrets == {SECRET, "k3y"}
    # Only a release's migration is in the template.
    assert secret_values(template_in(mocks)) == ({SECRET, "k3y"} if when == "release" else set())
    record = json.loads(template_in(mocks).containers["app"]["dockerLabels"]["steady-ecs.ownership"])
    assert record["before_rollout"].keys() <= {"command", "environment", "secret_variables", "when"}


def from_secret_config(**arguments):
    def program():
        config = {"shop:services": json.dumps({"web": WEB | {"containers": {"app": APP}} | arguments})}
        pulumi.runtime.set_all_config(config, secret_keys=list(config))
        services_from_config()

    return run_mocked(program)


def test_a_migrations_variable_from_secret_stack_config_is_a_secret():
    migration = {"command": ["up"], "when": "release", "environment": {"URL": SECRET}}
    mocks = from_secret_config(before_rollout=migration)
    assert secret_values(template_in(mocks)) == migration_in(mocks).secrets == {SECRET}


def test_secret_stack_config_masks_neither_short_words_nor_where_the_logs_are():
    options = {"awslogs-group": "/ecs/web", "awslogs-region": "us-east-1", "awslogs-stream-prefix": "service"}
    fields = {"user": "app", "logConfiguration": {"logDriver": "awslogs", "options": options}}
    app = APP | {
        "command": ["sh", "-c", SECRET],
        "container_args": fields,
        "secrets": {"DB": "/prod/database"},
    }
    assert secret_values(template_in(from_secret_config(containers={"app": app}))) == {SECRET}


@pytest.mark.engine
def test_a_secret_tag_or_a_password_as_a_place_in_stack_config_is_refused(live_box, tmp_path):
    stack = Stack(live_box, tmp_path, "import steady_ecs\nsteady_ecs.services_from_config()")
    stack.set_config("services.web.cluster", "sandbox", path=True)
    stack.set_config("services.web.subnets[0]", live_box.subnets[0], path=True)
    stack.set_config("services.web.containers.app.image", live_box.push("web:v1").reference, path=True)
    stack.set_config("services.web.containers.app.environment.tags", "a-variable", path=True, secret=True)
    stack.preview()
    stack.set_config("services.web.tags.owner", "hunter2", path=True, secret=True)
    said = stack.preview(expect_failure=True).output
    assert "services.web.tags.owner is a secret" in said and "hunter2" not in said
    stack.cli("config", "rm", "--path", "services.web.tags")
    stack.set_config("services.web.containers.app.secrets.PLAIN", "db-password", path=True)
    stack.set_config("services.web.containers.app.secrets.DB", "hunter2", path=True, secret=True)
    said = stack.preview(expect_failure=True).output
    assert "secrets.DB: is a Pulumi secret" in said and "PLAIN" not in said and "hunter2" not in said


@pytest.mark.parametrize(
    "fields",
    [
        lambda secret: {"firelens": {"options": {"Name": "datadog"}, "secrets": {"apikey": secret}}},
        lambda secret: {"repository_credentials": secret},
        lambda secret: {"secrets": {"DB_PASSWORD": secret}},
        lambda secret: {"secrets": {"DB_PASSWORD": {"secrets_manager": secret}}},
        lambda secret: {
            "container_args": {
                "logConfiguration": {
                    "logDriver": "splunk",
                    "secretOptions": [{"name": "t", "valueFrom": secret}],
                }
            }
        },
    ],
)
def test_a_password_in_place_of_a_secrets_name_is_refused_and_a_secret_arn_hides_the_policy(fields):
    def program(value):
        return lambda: Service(
            "web", **WEB, containers={"app": APP | fields(Output.secret(value)), "router": ROUTER}
        )

    mocks = Echo()
    with pytest.raises(pulumi.RunError, match=r"containers\.app\.\S+: is a Pulumi secret") as raised:
        run_mocked(program("hunter2"), mocks)
    assert "hunter2" not in str(raised.value) + json.dumps(
        [each.inputs for each in mocks.resources], default=str
    )
    arn = "arn:aws:secretsmanager:us-east-1:123456789012:secret:db-Ab12Cd"
    policy = run_mocked(program(arn)).inputs("RolePolicy")["web-execution"]["policy"]
    assert pulumi.runtime.rpc.is_rpc_secret(policy)


def service(**arguments):
    return Service("web", **WEB, containers={"app": APP}, **arguments)


OTHER = {"cluster": "main", "service_name": "web", "family": "web"}
TAGGED = {
    "Service 'web': tags": lambda tags: service(tags=tags),
    "load_balancer.load_balancer_args.tags": lambda tags: service(
        load_balancer={"load_balancer_args": {"tags": tags}}
    ),
    "TaskDefinition 'job': tags": lambda tags: TaskDefinition("job", containers={"app": APP}, tags=tags),
    "Repository 'app': tags": lambda tags: Repository("app", tags=tags),
    "PipelineRole 'ci': tags": lambda tags: PipelineRole("ci", services=[OTHER], role="ci", tags=tags),
}
SECRET_TAGS = {
    "one value": lambda: {"owner": Output.secret("hunter2")},
    "all": lambda: Output.secret({"owner": "hunter2"}),
    "inside an Output": lambda: Output.from_input(0).apply(lambda _: {"owner": Output.secret("hunter2")}),
}


@pytest.mark.parametrize("tags", SECRET_TAGS.values(), ids=SECRET_TAGS)
@pytest.mark.parametrize("where", TAGGED)
def test_a_secret_tag_is_refused_before_any_resource_gets_it(where, tags):
    mocks = Echo()
    with pytest.raises(pulumi.RunError, match=rf"{where}\S*: is a Pulumi secret.*unsecret") as raised:
        run_mocked(lambda: TAGGED[where](tags()), mocks)
    assert "hunter2" not in str(raised.value) + json.dumps([each.inputs for each in mocks.resources])


def test_a_tag_that_is_no_longer_a_secret_is_accepted():
    mocks = run_mocked(lambda: service(tags={"owner": Output.unsecret(Output.secret("payments"))}))
    assert mocks.inputs("LogGroup")["web"]["tags"] == {"owner": "payments"}


@pytest.mark.engine
def test_a_failed_up_masks_the_secret_words_that_its_tasks_print(live_box, tmp_path):
    logs = ["cannot connect to db-password", "nor log in with api-password"]
    image = live_box.push("web:v1", behaviour="crash", logs=logs).reference
    program = f"""
        from pulumi import Output
        from steady_ecs import Service

        Service("web", cluster="sandbox", subnets={live_box.subnets!r},
                containers={{"app": {{"image": {image!r}, "entry_point": ["run", Output.secret("api-password")]}}}},
                before_rollout={{"command": ["migrate", Output.secret("db-password")]}})
    """
    stack = Stack(live_box, tmp_path, program)
    output = stack.up(expect_failure=True).output
    assert "cannot connect to [secret]" in output and "nor log in with [secret]" in output
    assert "-password" not in output + json.dumps(stack.export())


def scheduled(**fields):
    return {"scheduled_tasks": {"n": {"schedule": "rate(1 day)", "command": ["report"]} | fields}}


def with_image(image):
    return {"containers": {"app": {"image": image}}}


MALFORMED = {
    "an image": (lambda: with_image(Output.secret("hunter2 x")), "image: [secret] is not an image"),
    "a corrected image": (lambda: with_image(Output.secret("a/Hunter2")), "are lower case: [secret]"),
    "a part of an image": (lambda: with_image(Output.secret("hunter2://a")), "Leave out [secret]"),
    "a long schedule": (lambda: scheduled(schedule=Output.secret("hunter2" * 40)), "[secret] is not a sch"),
    "a number": (lambda: scheduled(timeout=Output.secret(-7)), "timeout: [secret] is out of range"),
    "a login": (lambda: with_image("me:hunter2@reg.io/a:b"), "'[secret]@reg.io/a:b' is not an image"),
    "a login in a URL": (lambda: with_image("https://me:a@hunter2@reg.io/a@sha256:0"), "registry_login"),
    "a long token": (lambda: with_image("hunter2" * 200 + "@reg.io/a"), "registry_login"),
    "no secret": (lambda: with_image(Output.from_input("a b")), "'a b' is not an image"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_secret_is_not_quoted(case):
    arguments, message = MALFORMED[case]
    with pytest.raises(pulumi.RunError) as raised:
        run_mocked(lambda: Service("web", **WEB, **{"containers": {"app": APP}} | arguments()))
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value).lower()
