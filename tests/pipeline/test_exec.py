"""The plugin is a stand-in that records what it is handed."""

import json
import os
import sys
import termios

import pytest

from tests.support.cli import on_service, unmanaged, writes
from tests.support.quick_stack import pipeline_stack

STAND_IN = """\
#!{python}
import json, os, signal, sys
handed = {{"arguments": sys.argv[1:], "session": os.environ.get("AWS_SSM_START_SESSION_RESPONSE")}}
handed["ignores_ctrl_c"] = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
json.dump(handed, open({record!r}, "w"))
os.kill(os.getppid(), signal.SIGINT)  # Ctrl-C reaches the command too.
print(os.environ.get("PLUGIN_SAYS", "remote output"))
if os.isatty(1):
    print(*os.get_terminal_size(1))
sys.exit(int(os.environ.get("PLUGIN_EXIT", 0)))
"""
TRUST = {"Effect": "Allow", "Principal": {"Service": "ecs-tasks.amazonaws.com"}, "Action": "sts:AssumeRole"}


def role(box):
    trust = json.dumps({"Statement": [TRUST]})
    made = box.client("iam").create_role(RoleName="task", AssumeRolePolicyDocument=trust)
    return {"taskRoleArn": made["Role"]["Arn"]}


@pytest.fixture
def handed(tmp_path, monkeypatch):
    record, plugin = tmp_path / "record.json", tmp_path / "session-manager-plugin"
    plugin.write_text(STAND_IN.format(python=sys.executable, record=str(record)))
    plugin.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda: json.loads(record.read_text())


@pytest.fixture
def seen(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    definition = {
        key: seen.revision[key] for key in ("family", "networkMode", "cpu", "memory", "containerDefinitions")
    }
    seen.ecs.register_task_definition(**definition, **role(box))
    seen.update(enableExecuteCommand=True, taskDefinition="web")
    box.settle()
    return seen


def target(task):
    return f"ecs:sandbox_{task['taskArn'][-32:]}_{task['containers'][0]['runtimeId']}"


def test_a_command_is_handed_over_with_the_token_out_of_sight(box, seen, handed, capfd):
    task = seen.tasks[1]
    ran = on_service(box, "exec", "--task", task["taskArn"][-32:-24], "--json", "--", "ls", "a b", "$(x)")
    (call,) = box.calls.of("ExecuteCommand")
    assert call.params["command"] == "ls 'a b' '$(x)'"
    variable, region, operation, profile, request, endpoint = handed()["arguments"]
    assert (variable, region, operation, profile) == (
        "AWS_SSM_START_SESSION_RESPONSE",
        box.region,
        "StartSession",
        "",
    )
    assert (json.loads(request), endpoint) == ({"Target": target(task)}, box.endpoint)
    assert json.loads(handed()["session"])["tokenValue"].startswith("sandbox-token")
    assert "sandbox-token" not in ran.text and not handed()["ignores_ctrl_c"]
    assert (ran.json["task"], ran.json["container"]) == (task["taskArn"][-32:], "app")
    assert tuple(capfd.readouterr()) == ("", "remote output\n")


def test_the_default_is_a_shell_in_the_pipelines_container(box, handed):
    sidecars = {"proxy": {"image": box.push("proxy:v1").reference, "port": 80}}
    stack = pipeline_stack(box, sidecars=sidecars, task_definition=role(box))
    stack.seen.update(enableExecuteCommand=True)
    assert "started before ECS Exec was turned on" in on_service(box, "exec", code=3).err
    on_service(box, "restart")
    on_service(box, "exec")
    (call,) = box.calls.of("ExecuteCommand")
    assert (call.params["command"], call.params["container"]) == ("/bin/sh", "app")


@pytest.mark.parametrize(
    ("port", "local", "host", "remote"),
    [
        ("80", "80", None, "80"),
        ("8080:80", "8080", None, "80"),
        ("db.internal:5432", "5432", "db.internal", "5432"),
        ("15432:10.0.0.7:5432", "15432", "10.0.0.7", "5432"),
    ],
)
def test_a_port_is_forwarded_to_the_task_or_through_it(box, seen, handed, port, local, host, remote):
    ran = on_service(box, "exec", "--port", port)
    (call,) = box.calls.of("StartSession")
    parameters = {"localPortNumber": [local], "portNumber": [remote]} | ({"host": [host]} if host else {})
    assert call.params["Parameters"] == parameters and call.params["Target"] in map(target, seen.tasks)
    assert call.params["DocumentName"].endswith("ToRemoteHost") == bool(host)
    assert json.loads(handed()["arguments"][4]) == call.params
    assert "TokenValue" in handed()["session"] and "sandbox-token" not in ran.text


def test_the_plugins_failure_is_ours_and_the_token_is_in_no_argument(box, seen, handed, monkeypatch):
    monkeypatch.setenv("PLUGIN_EXIT", "2")
    ran = on_service(box, "exec", "--json", code=5)
    assert "sandbox-token" not in str(handed()["arguments"]) + ran.text
    assert ran.json["plugin_exit_code"] == 2


def test_each_missing_piece_is_named(box, seen, handed, monkeypatch):
    box.faults.exec_not_connected()
    assert "ssmmessages:CreateControlChannel" in on_service(box, "exec", code=3).err
    assert "ssmmessages:CreateControlChannel" in on_service(box, "exec", "--port", 80, code=3).err
    unmanaged(box, "plain", app=box.push("plain:v1").reference)
    box.calls.clear()
    assert "ecs_exec=True" in on_service(box, "exec", service="plain", code=3).err
    assert seen.tasks[0]["taskArn"][-32:] in on_service(box, "exec", "--task", "zz", code=2).err
    assert "Did you mean 'app'" in on_service(box, "exec", "--container", "ap", code=2).err
    for arguments in (
        ("--port", "0"),
        ("--port", "1:70000"),
        ("--port", "a b:1"),
        ("--port", "80", "--", "ls"),
    ):
        on_service(box, "exec", *arguments, code=2)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert "session-manager-plugin is not on PATH" in on_service(box, "exec", code=3).err
    assert writes(box) == []
    seen.update(desiredCount=0)
    box.settle()
    assert "has no running task" in on_service(box, "exec", code=3).err


def test_a_command_whose_answer_was_lost_is_not_run_again(box, seen, handed):
    box.faults.fail("ExecuteCommand", "ServerException", after_write=True)
    on_service(box, "exec", "--", "bin/charge", code=8)
    assert len(box.calls.of("ExecuteCommand")) == 1


@pytest.mark.parametrize(
    ("says", "code"),
    [
        ("Cannot perform start session: websocket: bad handshake", 5),
        ("\nSession: ci-1 timed out.", 5),
        ("Cannot perform start session: in a file\n\nExiting session with sessionId: ci-1.\n", 0),
    ],
)
def test_a_session_that_never_starts_or_is_lost_fails(box, seen, handed, monkeypatch, says, code):
    """The words are those of the plugin's source, which then exits with 0."""
    monkeypatch.setenv("PLUGIN_SAYS", says)
    assert on_service(box, "exec", "--json", code=code).json["plugin_exit_code"] == 0


def test_on_a_terminal_the_plugin_gets_one_of_the_same_size(box, seen, handed, monkeypatch):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (31, 97))
    monkeypatch.setattr("steady_ecs.cli.session_plugin._STDOUT", terminal)
    monkeypatch.setenv("PLUGIN_SAYS", "Cannot perform start session: EOF")
    on_service(box, "exec", code=5)
    os.close(terminal)
    with os.fdopen(screen, "rb") as shown:
        assert (shown.readline(), shown.readline()) == (
            b"Cannot perform start session: EOF\r\n",
            b"97 31\r\n",
        )
