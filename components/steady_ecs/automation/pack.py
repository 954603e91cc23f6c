"""The policy pack that a stack runs with, and its configuration."""

from __future__ import annotations

import importlib.util
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.text import shown, suggest
from steady_ecs_policies import pack_directory

PathLike = str | os.PathLike[str]
_LARGEST_CONFIG = 1024 * 1024
_LEVELS = ("advisory", "disabled", "mandatory", "remediate")


@dataclass(frozen=True)
class Pack:
    directory: Path
    config: str | None

    def arguments(self, scratch: Path) -> dict[str, list[str]]:
        """For `up` and `preview`. The config is written anew, since the engine reads only plain UTF-8."""
        arguments = {"policy_packs": [str(self.directory)]}
        if self.config is not None:
            path = scratch / "policy-config"
            path.write_text(self.config, encoding="utf-8")
            arguments["policy_pack_configs"] = [str(path)]
        return arguments


def choose_pack(own: PathLike | None, config: Mapping[str, Any] | PathLike | None) -> Pack:
    settings = None if config is None else _settings(config)
    if own is not None:
        directory = Path(own).absolute()
        if not (directory / "PulumiPolicy.yaml").is_file():
            raise InputError(f"{shown(str(directory))} has no PulumiPolicy.yaml.", path="policy_pack")
    elif importlib.util.find_spec("pulumi_policy") is None:
        raise InputError(
            "The policy pack needs the 'policies' extra. Install 'steady-ecs[policies]', or pass "
            "enforce_policies=False to run without it."
        )
    else:
        directory = pack_directory()
        _check_rules(settings or {})
    try:
        return Pack(directory, None if settings is None else json.dumps(settings))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it must hold only JSON values: {error}.", path="policy_config") from None


def _settings(config: Mapping[str, Any] | PathLike) -> dict[str, Any]:
    if isinstance(config, Mapping):
        return dict(config)
    where = shown(os.fspath(config))
    try:
        with Path(config).open("rb") as file:
            content = file.read(_LARGEST_CONFIG + 1)
        if len(content) > _LARGEST_CONFIG:
            raise InputError(f"{where} is larger than 1 MiB.", path="policy_config")
        settings = json.loads(content)  # From bytes, it recognises a byte order mark and UTF-16.
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{where} cannot be read as JSON: {error}.", path="policy_config") from None
    if not isinstance(settings, dict):
        raise InputError(f"{where} must hold an object whose keys are rule names.", path="policy_config")
    return settings


def _check_rules(settings: Mapping[str, Any]) -> None:
    """The engine ignores a misspelt rule, which would leave the real one at its default level."""
    from steady_ecs_policies.rules import RULES

    known = {"all", *(rule.name for rule in RULES)}
    for name, setting in settings.items():
        if name not in known:
            raise InputError(
                f"there is no rule {shown(name)}. {suggest(str(name), known)}", path="policy_config"
            )
        level = setting.get("enforcementLevel", "advisory") if isinstance(setting, Mapping) else setting
        if level not in _LEVELS:
            raise InputError(
                f"{shown(level)} is not a level. {suggest(str(level), _LEVELS)}", path=f"policy_config.{name}"
            )
