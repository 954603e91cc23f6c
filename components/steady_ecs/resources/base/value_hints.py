"""What to write in place of a value of the wrong type, most often in the form of a Docker Compose file."""

from __future__ import annotations

import json
import math
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from steady_ecs.model.fields import CONTAINER, HEALTH_CHECK

MOUNTS = 'give the container mounts={"/data": "data"}, and volumes={"data": {}} beside containers.'

_LONGEST_COMMAND = 1000
_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?~\n]|^\s*(\w+=|(cd|exec|export|source|\.)\s)")
_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?)"
_PORT = re.compile(r"(?:.*:)?(\d{1,5})(-\d{1,5})?(?:/(tcp|udp))?")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_CONDITIONS = {
    "service_started": '"START"',
    "service_healthy": '"HEALTHY", and see that the other container has a health_check',
    "service_completed_successfully": '"SUCCESS", and set the other container\'s essential to False',
}
_ONLY_THIS_TASK = (
    "A container can wait only for those of its own task. "
    "To wait for another Service, give that in opts=pulumi.ResourceOptions(depends_on=[...])."
)
_CONTAINER = r"containers\.[^.]+\."
_WITH_A_COMMAND = r"(containers\.[^.]+|scheduled_tasks\.[^.]+|before_rollout)\."
# These may hold passwords, so their advice quotes nothing.
_FORMS = {
    rf"{_WITH_A_COMMAND}(environment|docker_labels)|tags": 'Map names to values: "A=b" becomes {"A": "b"}.',
    _CONTAINER
    + "secrets": 'Map each variable to a secret\'s ARN or a parameter\'s name, as in {"TOKEN": "/app/token"}.',
    _CONTAINER
    + "health_check": 'Give the command under a key, as in {"command": "curl -f http://localhost/"}.',
    _CONTAINER + "mounts|volumes": f"For example, {MOUNTS}",
    r"volumes\.[^.]+": "For scratch space, write {}.",
    "containers": 'Map each name to its container, as in {"app": {"image": "nginx:1.27"}}.',
}


def advice(path: str, value: object, containers: Collection[str]) -> str | None:
    """For the value at `path`, which is None if it may not be shown. `containers` are the task's names."""
    by_value: dict[str, Callable[[Any], str | None]] = {
        _WITH_A_COMMAND + "(command|entry_point)": _command,
        _CONTAINER + r"(port|ports\[\d+\]\.port)": lambda given: _port(given, is_number=True),
        _CONTAINER + r"ports\[\d+\]": _port,
        _CONTAINER + "ports": lambda given: _port(given, "[{}]"),
        _CONTAINER + "depends_on": lambda given: _dependencies(given, containers),
        _CONTAINER + r"depends_on\.[^.]+": lambda given: _condition(
            path.rpartition(".")[2], given, containers
        ),
        rf"({_CONTAINER})?memory(_reservation)?": _memory,
        rf"({_CONTAINER})?cpu": _cpu,
        r"(.+[._])?(interval|timeout|start_period|grace|stable_for|seconds)": lambda given: _duration(
            path, given
        ),
        r"(load_balancer\.)?(subnets|security_groups)": _names,
    }
    if hint := next((hint for pattern, hint in by_value.items() if re.fullmatch(pattern, path)), None):
        return hint(value)
    return next((form for pattern, form in _FORMS.items() if re.fullmatch(pattern, path)), None)


def cpu_units(cpus: object) -> int | None:
    return round(float(str(cpus)) * 1024) if re.fullmatch(_NUMBER, str(cpus)) else None


def mebibytes(size: object) -> int | None:
    """The MiB in a size such as "512m". A bare number counts bytes."""
    found = re.fullmatch(_NUMBER + r" ?(?:([kmg])i?)?b?", str(size).lower())
    return math.ceil(float(found[1]) * 1024 ** ("bkmg".index(found[2] or "b") - 2)) if found else None


def _written(value: object) -> str:
    """`value` as text that both Python and YAML can read."""
    return json.dumps(value, ensure_ascii=False)


def _command(given: object) -> str:
    if isinstance(given, str) and len(given) <= _LONGEST_COMMAND:
        # Compose writes `$$` for a `$` that is meant for the shell.
        line = re.sub(r"\$\$(?=[A-Za-z_{(])", "$", given.strip())
        with suppress(ValueError):
            words = shlex.split(line)
            starts_shell = len(words) == 3 and re.fullmatch(r"(.*/)?(ba|da|a)?sh -\w*c", " ".join(words[:2]))
            if not words:
                return "It is empty. Leave it out."
            if _NEEDS_SHELL.search(line) and not starts_shell:
                return f"It needs a shell, so write {_written(['sh', '-c', line])}."
            return f"Write {_written(words)}."
    return (
        'Write a list of its words, as in ["npm", "start"]. If it needs a shell, put it after "sh" and "-c".'
    )


def _port(given: object, form: str = "{}", *, is_number: bool = False) -> str | None:
    found = _PORT.fullmatch(str(given)) if isinstance(given, str | int) else None
    if found is None:
        return None
    port, protocol = int(found[1]), {"protocol": "udp"} if found[3] == "udp" else {}
    if found[2]:
        mappings = [{"containerPortRange": found[1] + found[2], **protocol}]
        return f"Leave it out, and give container_args={_written({'portMappings': mappings})}."
    if protocol and is_number:
        return f"Leave it out, and give ports={_written([{'port': port, **protocol}])}."
    why = " Clients reach the container's own port, or a load_balancer." if ":" in str(given) else ""
    return f"Write {form.format(_written({'port': port, **protocol} if protocol else port))}.{why}"


def _dependencies(given: object, containers: Collection[str]) -> str:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return 'Map each container of this task to a condition, as in {"db": "START"}.'
    own = {name: "START" for name in names if name in containers}
    fix = f"Write {_written(own)}." if own else "Leave it out."
    return fix if len(own) == len(set(names)) else f"{fix} {_ONLY_THIS_TASK}"


def _condition(name: str, given: object, containers: Collection[str]) -> str | None:
    if name not in containers:
        return f"Leave it out. {_ONLY_THIS_TASK}"
    condition = given.get("condition", "service_started") if isinstance(given, Mapping) else given
    if isinstance(condition, str) and condition in _CONDITIONS:
        return f"Write {_CONDITIONS[condition]}."
    return None


def _memory(given: object) -> str | None:
    size = mebibytes(given) if isinstance(given, str) and given[-1:].isalpha() else None
    return None if size is None else f"Write {size}, in MiB."


def _cpu(given: object) -> str | None:
    # A number as small as 8 counts whole CPUs.
    units = cpu_units(given)
    return f"Write {units}: 1024 is one vCPU." if units and units <= 8 * 1024 else None


def _duration(path: str, given: object) -> str | None:
    part = _NUMBER + "(ms|h|m|s)"
    if not (isinstance(given, str) and re.fullmatch(f"({part}){{1,4}}", given)):
        return None
    seconds = math.ceil(sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, given)))
    for field in (*HEALTH_CHECK, *CONTAINER) if path.startswith("containers.") else ():
        if path.endswith(f".{field.argument}"):
            allowed = min(max(seconds, field.least or 0), field.most or field.most_on_fargate or seconds)
            if allowed != seconds:
                return f"Write {allowed}, in seconds: the nearest that {'ECS' if field.most else 'Fargate'} allows."
    return f"Write {seconds}, in seconds."


def _names(given: object) -> str | None:
    if not isinstance(given, str) or len(given) > _LONGEST_COMMAND:
        return None
    names = given.replace(",", " ").split()
    return f"Write it as a list: {_written(names)}." if names else None
