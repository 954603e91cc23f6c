import json
import random
import signal
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from steady_ecs.cli.exits import Exit
from steady_ecs.cli.invocation import Interrupted
from steady_ecs.model.log_destination import Elsewhere, destination_of
from tests.support.cli import on_service, ship, steady_ecs, unmanaged, writes
from tests.support.quick_stack import LOG_GROUP, pipeline_stack

CLOUDWATCH = {"Name": "cloudwatch_logs", "region": "us-east-1", "log_group_name": LOG_GROUP}
ROUTES = {
    "prefix": CLOUDWATCH | {"log_stream_prefix": "app/"},
    "plain lines": CLOUDWATCH | {"log_stream_prefix": "app/", "log_key": "log"},
    "older output": CLOUDWATCH | {"Name": "cloudwatch", "log_stream_name": "$(ecs_cluster)/$(ecs_task_id)"},
}


def arns(seen):
    return [task["taskArn"] for task in seen.tasks]


def say(box, task, *lines, container="app"):
    box.log(task, *lines, container=container)
    box.clock.advance(6)


def messages(box, *arguments, **options):
    return [
        line["message"] for line in on_service(box, "logs", "--json", *arguments, **options).json["lines"]
    ]


def logging_to(box, configuration, **definition):
    """An unmanaged service, whose container `app` has this log configuration."""
    box.client("logs").create_log_group(logGroupName=LOG_GROUP)
    seen = unmanaged(box, app=box.push("web:v1").reference)

    def edit(found):
        found["containerDefinitions"][0]["logConfiguration"] = configuration
        if configuration["logDriver"] == "awsfirelens":
            router = {"name": "router", "image": box.push("router:v1").reference, "essential": True}
            found["containerDefinitions"].append(router | {"firelensConfiguration": {"type": "fluentbit"}})

    seen.deploy(edit=edit)
    return seen


def routed(box, options):
    return logging_to(box, {"logDriver": "awsfirelens", "options": options})


def test_all_tasks_and_containers_are_merged_by_time(box):
    stack = pipeline_stack(box, sidecars={"proxy": {"image": box.push("proxy:v1").reference}})
    one, two = arns(stack.seen)
    for index, (task, container) in enumerate([(one, "app"), (two, "proxy"), (two, "app"), (one, "proxy")]):
        say(box, task, f"line {index}", container=container)
    box.calls.clear()
    box.faults.empty_log_pages()
    assert messages(box)[-4:] == ["line 0", "line 1", "line 2", "line 3"]
    assert on_service(box, "logs").out.splitlines()[-2].endswith(f"Z {two[-32:-24]} app   | line 2")
    assert messages(box, "--container", "proxy", "--filter", "line") == ["line 1", "line 3"]
    assert messages(box, "--task", one[-32:-24], "--filter", "line") == ["line 0", "line 3"]
    assert "Did you mean 'proxy'" in on_service(box, "logs", "--container", "proxi", code=2).err
    assert set(writes(box)) == {"FilterLogEvents"}


@pytest.mark.parametrize("text", ["db:5432", "[ERROR]", '"GET /a"', "-1", "é", "{ $.x }", "500"])
def test_a_filter_is_plain_text(box, text):
    task = arns(pipeline_stack(box).seen)[0]
    say(box, task, "db 5432 ERROR GET /a 1 x", f"saw {text} here")
    assert messages(box, f"--filter={text}") == [f"saw {text} here"]


def test_since_takes_an_age_or_a_time(box, monkeypatch):
    task = arns(pipeline_stack(box).seen)[0]
    box.clock.advance(7200)
    say(box, task, "old")
    box.clock.advance(600)
    say(box, task, "new")
    last = datetime.fromisoformat(on_service(box, "logs", "--json").json["lines"][-1]["time"])
    monkeypatch.setattr("steady_ecs.pipeline.logs.now", lambda: int(last.timestamp() * 1000) + 1000)
    monkeypatch.setattr("steady_ecs.cli.options.time", lambda: last.timestamp() + 1)
    assert messages(box) == messages(box, "--since", "1h30m") == ["old", "new"]
    assert messages(box, "--since", "5m") == ["new"]
    assert messages(box, "--since", f"{last - timedelta(minutes=1):%Y-%m-%dT%H:%M:%S}") == ["new"]
    assert "no lines since" in on_service(box, "logs", "--since", "0s").err
    assert "neither an age" in on_service(box, "logs", "--since", "yesterday", code=2).err


def test_the_newest_lines_of_a_busy_log_are_found_without_reading_it_all(box, monkeypatch):
    task = arns(pipeline_stack(box).seen)[0]
    chance = random.Random(1)
    for index in range(400):
        box.log(task, f"line {index}")
        box.clock.advance(chance.choice([0, 0, 1, 20]))
    box.clock.advance(6)
    last = datetime.fromisoformat(on_service(box, "logs", "--json").json["lines"][-1]["time"])
    monkeypatch.setattr("steady_ecs.pipeline.logs.now", lambda: int(last.timestamp() * 1000) + 60_000)
    monkeypatch.setattr("steady_ecs.cli.options.time", lambda: last.timestamp() + 60)
    monkeypatch.setattr("steady_ecs.pipeline.logs._EVENTS_BEFORE_SKIPPING", 10)
    monkeypatch.setattr("steady_ecs_sandbox.log_search._MOST_EVENTS", 10)
    for count in (390, 77, 3):
        box.calls.clear()
        assert messages(box, "--lines", count) == [f"line {index}" for index in range(400 - count, 400)]
    assert len(box.calls.of("FilterLogEvents")) < 15
    assert "these are the last 3 lines" in on_service(box, "logs", "--lines", 3).err


def test_the_stopped_tasks_of_a_failed_release_are_shown_even_after_ecs_forgets_them(box, monkeypatch):
    pipeline_stack(box)
    image = box.push("web:v2", behaviour="crash", logs=["no database"])
    on_service(box, "deploy", "--image", f"app={image.reference}", code=4)
    ran = on_service(box, "logs", "--stopped")
    assert {line.partition(" | ")[2] for line in ran.out.splitlines()} == {"no database"}
    assert "container app exited with code 1, on web:2" in ran.err
    monkeypatch.setattr("steady_ecs.aws.ecs.Ecs.tasks", lambda *_: [])
    assert "no database" in messages(box)
    assert "leave out --stopped" in on_service(box, "logs", "--stopped").err


def test_another_services_lines_in_the_same_group_stay_out(box):
    web, worker = pipeline_stack(box, application="shop"), pipeline_stack(box, "worker", application="shop")
    say(box, arns(worker.seen)[0], "from worker")
    say(box, arns(web.seen)[0], "from web")
    assert messages(box, "--filter", "from") == ["from web"]
    both = steady_ecs(box, "logs", "--cluster", "sandbox", "--application", "shop", "--filter", "from").out
    assert [(line.split()[2], line.split()[-1]) for line in both.splitlines()] == [
        ("worker",) * 2,
        ("web",) * 2,
    ]


def test_secrets_old_and_new_are_masked_and_control_characters_are_harmless(box):
    stack = pipeline_stack(box, app={"environment": {"KEY": "hunter2-old"}, "hidden": ("KEY",)})
    say(box, arns(stack.seen)[0], "key hunter2-old")
    stack.container()["environment"]["KEY"] = "hunter2-new"
    stack.up()
    say(box, arns(stack.seen)[0], "key hunter2-new", "\x1b[2J\rgone\n::error::forged ##[error]x", "x" * 9000)
    for arguments in ((), ("--json",)):
        text = on_service(box, "logs", *arguments).text
        assert "hunter2" not in text and text.count("key [secret]") == 2
        assert not {"\x1b", "\r"} & set(text) and "##[" not in text and "\n::" not in text
    assert max(map(len, on_service(box, "logs").out.splitlines())) < 4100
    assert messages(box, "--filter", "hunter2") == []


@pytest.mark.parametrize("route", ROUTES)
def test_firelens_to_cloudwatch_is_read_by_logs_reports_and_run(box, route):
    seen = routed(box, ROUTES[route])
    say(box, arns(seen)[0], 'said "this"')
    assert messages(box)[-1] == 'said "this"'
    crash = f"app={box.push('web:v2', behaviour='crash', logs=['no database']).reference}"
    failed = on_service(box, "deploy", "--image", crash, "--json", code=4).json
    assert failed["diagnosis"]["log_tail"] == ["no database"]
    assert (
        on_service(box, "run", "--container", "app", "--image", crash, "--", "x", code=1).out
        == "no database\n"
    )


@pytest.mark.parametrize(
    "configuration",
    [
        {"logDriver": "awsfirelens", "options": CLOUDWATCH | {"log_stream_name": "all"}},
        {"logDriver": "awslogs", "options": {"awslogs-group": LOG_GROUP, "awslogs-region": "us-east-1"}},
    ],
)
def test_streams_that_do_not_name_their_task_are_read_too(box, configuration):
    one, two = arns(logging_to(box, configuration))
    say(box, one, "line 1")
    say(box, two, "line 2")
    assert messages(box, "--filter", "line") == ["line 1", "line 2"]
    assert messages(box, "--filter", "line", "--task", two) == ["line 2"]


def test_a_log_that_goes_elsewhere_is_named_without_its_key(box):
    routed(box, {"Name": "datadog", "Host": "intake.example.com", "apikey": "hunter2"})
    crash = f"app={box.push('web:v2', behaviour='crash').reference}"
    for ran in (
        on_service(box, "logs", code=3),
        on_service(box, "deploy", "--image", crash, code=4),
        on_service(box, "run", "--container", "app", "--", "true"),
    ):
        assert (
            "through FireLens to datadog (host intake.example.com)" in ran.text and "hunter2" not in ran.text
        )


@pytest.mark.parametrize(
    "options",
    [
        {"log_stream_prefix": "${HOSTNAME}"},
        {"log_stream_prefix": "a", "log_stream_template": "$kind"},
        {"log_stream_name": "$(uuid)", "Name": "cloudwatch"},
        {"log_stream_prefix": "a", "role_arn": "arn:aws:iam::210987654321:role/logs"},
    ],
)
def test_streams_that_cannot_be_worked_out_are_not_guessed(options):
    configuration = {"logDriver": "awsfirelens", "options": CLOUDWATCH | options}
    found = destination_of({"name": "app", "logConfiguration": configuration})
    assert isinstance(found, Elsewhere) and LOG_GROUP in found.where


def test_a_denied_or_missing_group_is_reported(box):
    pipeline_stack(box)
    rule = box.faults.deny("FilterLogEvents")
    assert LOG_GROUP in on_service(box, "logs", "--json", code=8).json["error"]["message"]
    assert LOG_GROUP in on_service(box, "logs", "--follow", code=8).err
    rule.remove()
    box.client("logs").delete_log_group(logGroupName=LOG_GROUP)
    assert f"log group {LOG_GROUP} does not exist" in on_service(box, "logs").err


def test_follow_prints_each_line_once_and_masks_a_release_that_comes_meanwhile(box):
    stack = pipeline_stack(box, app={"environment": {"KEY": "hunter2-old"}, "hidden": ("KEY",)})
    say(box, arns(stack.seen)[0], "skipped", "before")
    polls = iter(range(100))

    def meanwhile():
        poll = next(polls)
        if poll in (1, 2):
            box.log(arns(stack.seen)[poll - 1], "again")
        elif poll == 8:
            stack.seen.deploy(env={"app": {"KEY": "hunter2-new"}})
            box.log(arns(stack.seen)[0], "key hunter2-new")
        elif poll == 14:
            raise Interrupted(Exit.INTERRUPTED)

    box.faults.before("FilterLogEvents", meanwhile, times=None)
    ran = on_service(box, "logs", "--follow", "--json", "--lines", 1, code=130)
    lines = [json.loads(line)["message"] for line in ran.out.splitlines()]
    assert lines == ["before", "again", "again", "Started", "Started", "key [secret]"]
    assert "error" not in ran.err


@pytest.mark.parametrize("ending", ["signal", "reader"])
def test_follow_ends_quietly_on_ctrl_c_or_when_its_reader_has_gone(box, ending):
    stack = pipeline_stack(box)
    command = [
        sys.executable,
        "-m",
        "steady_ecs.cli",
        "logs",
        "-f",
        "--cluster",
        "sandbox",
        "--service",
        "web",
    ]
    with subprocess.Popen(
        command, env=box.aws_env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            assert b"Started" in process.stdout.readline()
            if ending == "signal":
                process.send_signal(signal.SIGINT)
            else:
                process.stdout.close()
                say(box, arns(stack.seen)[0], "more")
            assert (process.wait(60), process.stderr.read()) == (130 if ending == "signal" else 0, b"")
        finally:
            process.kill()


def test_a_migrations_lines_belong_to_the_service(box):
    pipeline_stack(box)
    ship(box, "v2", "--before", "false", code=5)
    box.settle()
    started = box.client("ecs").list_tasks(cluster="sandbox", desiredStatus="STOPPED")["taskArns"]
    tasks = {line["task"] for line in on_service(box, "logs", "--json").json["lines"]}
    assert started[0][-32:] in tasks


def test_a_one_off_tasks_own_variables_are_masked(box):
    pipeline_stack(box)
    image = box.push("web:v2", logs=["logging in with hunter2-admin, try 1"])
    variables = ("--env", "PASSWORD=hunter2-admin", "--env", "TRIES=1")
    on_service(box, "run", "--image", f"app={image.reference}", *variables, "--", "migrate")
    assert messages(box, "--filter", "logging") == ["logging in with [secret], try 1"]


def test_a_one_off_tasks_arguments_are_masked(box):
    pipeline_stack(box)
    image = box.push("web:v2", logs=["migrate: cannot reach db://u:hunter2@db"])
    on_service(box, "run", "--image", f"app={image.reference}", "--", "migrate", "db://u:hunter2@db")
    assert messages(box, "--filter", "reach") == ["migrate: cannot reach [secret]"]


def test_a_failed_migration_is_among_the_stopped_tasks(box):
    pipeline_stack(box)
    ship(box, "v2", "--before", "migrate", behaviour="crash", code=5)
    box.settle()
    said = on_service(box, "logs", "--stopped")
    assert "Fatal" in said.out and "exited with code 1, on web:2" in said.err
