"""Runs the part of the Amazon States Language that scheduled tasks use, against the sandbox's ECS."""

import json
import re
from fnmatch import fnmatchcase

from botocore import xform_name
from botocore.exceptions import ClientError
from jsonata import Jsonata
from jsonpath_ng.ext import parse

_MISSING = object()


class ExecutionFailed(Exception):
    pass


def execute(box, definition, *, failure=None, waits=False):
    """Returns the task that it started. Waits pass in simulated time.

    With `failure`, a function from that task to an error and its cause, the state that waits for it fails so.
    With `waits`, that state lasts until the task stops, and stops it when its time is up.
    """
    name, data = definition["StartAt"], {}
    while True:
        state = definition["States"][name]
        if state["Type"] == "Fail":
            raise ExecutionFailed(state.get("Error") or _read(state["ErrorPath"], data))
        if state["Type"] == "Succeed":
            return _cased(_read(state["OutputPath"], data), str.lower)
        if state["Type"] == "Choice":
            name = next((rule["Next"] for rule in state["Choices"] if _holds(rule, data)), state["Default"])
            continue
        if state["Type"] == "Wait":
            box.clock.advance(state["Seconds"])
        elif state.get("QueryLanguage") == "JSONata":
            reply = _call(box, state, _evaluated(state["Arguments"], data)) if state["Type"] == "Task" else {}
            data = _evaluated(state["Output"], data, _cased(reply, str.upper))
        else:
            result = state.get("Result") or _filled(state["Parameters"], data)
            if state["Type"] == "Task":
                try:
                    reply = _call(box, state, result)
                except ClientError as refusal:
                    error = f"Ecs.{refusal.response['Error']['Code']}"
                    state = _catcher(state, error)
                    reply = {"error": error, "cause": str(refusal)}
                result = _cased(reply, str.upper)
                if state.get("End"):
                    if waits:
                        _wait(box, reply["tasks"][0], _read(state["TimeoutSecondsPath"], data))
                    if failure is None:
                        return reply["tasks"][0]
                    error, cause = failure(reply["tasks"][0])
                    state, result = _catcher(state, error), {"Error": error, "Cause": cause}
            result = _filled(state["ResultSelector"], result) if "ResultSelector" in state else result
            data = data | {state["ResultPath"][2:]: result} if "ResultPath" in state else result
        name = state["Next"]


def _call(box, state, arguments):
    operation = xform_name(state["Resource"].rpartition(":")[2].removesuffix(".sync"))
    return getattr(box.client("ecs"), operation)(**_cased(arguments, str.lower))


def _evaluated(expression, data, result=None):
    states = json.loads(json.dumps({"input": data, "result": result}, default=str))
    evaluator = Jsonata(re.fullmatch(r"\{% (.*) %\}", expression)[1])
    evaluator.assign("states", states)
    return json.loads(json.dumps(evaluator.evaluate(None)))


def _wait(box, task, seconds):
    ecs, cluster, arn = box.client("ecs"), task["clusterArn"], task["taskArn"]
    box.clock.advance(seconds)
    if ecs.describe_tasks(cluster=cluster, tasks=[arn])["tasks"][0]["lastStatus"] != "STOPPED":
        ecs.stop_task(cluster=cluster, task=arn)
        raise ExecutionFailed("States.Timeout")


def as_cause(task):
    """How Step Functions reports a task in which a container failed."""
    return "States.TaskFailed", json.dumps(_cased(task, str.upper), default=str)


def _catcher(state, error):
    names = {error} if error == "States.Timeout" else {error, "States.TaskFailed"}
    for catcher in state.get("Catch", ()):
        if names & set(catcher["ErrorEquals"]):
            return catcher
    raise ExecutionFailed(error)


def _read(path, data, *, required=True):
    found = [match.value for match in parse(path).find(data)]
    if "[?" in path:
        return found
    assert found or not required, f"States.Runtime: {path}"
    return found[0] if found else _MISSING


def _filled(template, data):
    filled = {}
    for key, value in template.items():
        if not key.endswith(".$"):
            filled[key] = value
        elif addition := re.fullmatch(r"States\.MathAdd\((.+), (\d+)\)", value):
            filled[key[:-2]] = _read(addition[1], data) + int(addition[2])
        elif text := re.fullmatch(r"States\.StringToJson\((.+)\)", value):
            filled[key[:-2]] = json.loads(_read(text[1], data))
        else:
            filled[key[:-2]] = _read(value, data)
    return filled


def _holds(rule, data):
    if "Condition" in rule:
        return _evaluated(rule["Condition"], data)
    if "And" in rule:
        return all(_holds(part, data) for part in rule["And"])
    if "IsPresent" in rule:
        return (_read(rule["Variable"], data, required=False) is not _MISSING) == rule["IsPresent"]
    value = _read(rule["Variable"], data)
    if "IsNumeric" in rule:
        return isinstance(value, int | float) == rule["IsNumeric"]
    if "BooleanEquals" in rule:
        return value is rule["BooleanEquals"]
    if "NumericEquals" in rule:
        return value == rule["NumericEquals"]
    if "StringMatches" in rule:
        return fnmatchcase(value, rule["StringMatches"])
    if "NumericLessThan" in rule:
        return value < rule["NumericLessThan"]
    return value == (
        rule["StringEquals"] if "StringEquals" in rule else _read(rule["StringEqualsPath"], data)
    )


def _cased(value, case):
    """Step Functions capitalizes the API's members, but not the keys of its maps."""
    if isinstance(value, dict):
        return {
            case(key[0]) + key[1:]: item if key in ("dockerLabels", "options") else _cased(item, case)
            for key, item in value.items()
        }
    return [_cased(item, case) for item in value] if isinstance(value, list) else value
