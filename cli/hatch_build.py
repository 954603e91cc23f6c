"""Takes this package's metadata from the whole project's, without Pulumi and the sandbox."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class FromProject(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text("utf-8"))["project"]
        metadata.update({key: project[key] for key in ("version", "license", "requires-python")})
        for_components = ("pulumi", "pyyaml")
        metadata["dependencies"] = [
            line for line in project["dependencies"] if not line.startswith(for_components)
        ]
        metadata["scripts"] = {"steady-ecs": project["scripts"]["steady-ecs"]}
