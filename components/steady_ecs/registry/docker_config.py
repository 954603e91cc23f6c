"""The credentials that `docker login` stored. Error messages never quote the file or a helper's output."""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model.image_ref import DOCKER_HUB, canonical_host
from steady_ecs.model.manifest import json_object
from steady_ecs.registry.credentials import IDENTITY_TOKEN, Login
from steady_ecs.text import shown

MAX_CONFIG_BYTES = 1 << 20
HELPER_SECONDS = 20
_DOCKER_HUB_SERVER = "https://index.docker.io/v1/"


def stored_login(registry: str) -> Login | None:
    """Look where Docker looks: the registry's own helper or else the default one, then the file itself."""
    path = _config_path()
    config = _read(path)
    host = canonical_host(registry)
    helper = _entry_for(host, config, "credHelpers", path)
    if helper is None:  # An empty name is how a registry opts out of the default helper.
        helper = config.get("credsStore")
    if helper and (login := _ask_helper(helper, _DOCKER_HUB_SERVER if host == DOCKER_HUB else registry)):
        return login
    entry = _entry_for(host, config, "auths", path)
    return _login_in(entry, f"{path}: auths: {host}") if entry else None


def _config_path() -> Path:
    # Unlike Path.home(), this does not raise for a user who has no home, as in some containers.
    directory = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")  # noqa: PTH111
    return Path(directory, "config.json")


def _read(path: Path) -> Mapping[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", path=str(path)) from None
    if len(content) > MAX_CONFIG_BYTES:
        raise InputError("is larger than the limit of 1 MiB.", path=str(path))
    try:
        text = content.decode(json.detect_encoding(content), errors="replace")
        config = json.loads(text.strip() or "{}")
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: {error}.", path=str(path)) from None
    except (ValueError, RecursionError):
        config = None
    if not isinstance(config, dict):
        raise InputError("must hold one JSON object, as `docker login` writes it.", path=str(path))
    return config


def _entry_for(host: str, config: Mapping[str, Any], section: str, path: Path) -> Any:
    entries = config.get(section) or {}
    if not isinstance(entries, dict):
        raise InputError("must be an object with a key for each registry.", path=f"{path}: {section}")
    if host in entries:
        return entries[host]
    # A key may be a whole URL.
    for key, entry in entries.items():
        if canonical_host(key.split("://")[-1].partition("/")[0]) == host:
            return entry
    return None


def _login_in(entry: object, where: str) -> Login | None:
    if not isinstance(entry, dict):
        raise InputError("must be an object. Run `docker login` again.", path=where)
    if token := entry.get("identitytoken"):
        return Login(IDENTITY_TOKEN, str(token))
    if not entry.get("auth"):
        username, password = entry.get("username"), entry.get("password")
        return Login(str(username), str(password)) if username and password else None
    try:
        # `echo user:password | base64` leaves a newline at the end.
        username, password = base64.b64decode(entry["auth"]).decode().rstrip("\0\r\n").split(":", 1)
    except (ValueError, TypeError):
        raise InputError(
            "'auth' is not user:password in base64. Run `docker login` again.", path=where
        ) from None
    return Login(username, password)


def _ask_helper(name: object, server: str) -> Login | None:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"{shown(name)} in Docker's configuration is not the name of a credential helper.")
    command = f"docker-credential-{name}"
    program = shutil.which(command)
    if program is None:
        raise InputError(f"Docker's configuration names the helper {command}, which is not on PATH.")
    try:
        run = subprocess.run(
            [program, "get"], input=server.encode(), capture_output=True, timeout=HELPER_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{command} did not answer within {HELPER_SECONDS} seconds.") from None
    except OSError as error:
        raise InputError(f"{command} could not be started: {error.strerror}.") from None
    if run.returncode != 0 and b"credentials not found" in run.stdout + run.stderr:
        return None
    answer = json_object(run.stdout)
    if run.returncode != 0 or "Secret" not in answer:
        raise InputError(f"{command} failed (exit status {run.returncode}). Run `{command} get` to see why.")
    return Login(str(answer.get("Username", "")), str(answer["Secret"])) if answer["Secret"] else None
