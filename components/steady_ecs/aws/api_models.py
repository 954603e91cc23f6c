"""Loads botocore's API models with less work. A short command spends a fifth of its time on them."""

from __future__ import annotations

import gzip
import json
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader, Loader, create_loader


def quick_loader(data_path: str | None) -> Loader:
    """`data_path` is botocore's setting of that name."""
    return _Loader(create_loader(data_path).search_paths, _Files(), include_default_search_paths=False)


class _Loader(Loader):
    def list_available_services(self, type_name: str) -> list[str]:
        """Reads only the folders' names. botocore would look inside each of some 400 folders, twice."""
        folders = filter(Path.is_dir, map(Path, self.search_paths))
        return sorted({service.name for folder in folders for service in folder.iterdir()})


class _Files(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        """Parses into plain dictionaries, which are built much faster than botocore's OrderedDicts."""
        for suffix, unpack in ((".json", bytes), (".json.gz", gzip.decompress)):
            if (path := Path(file_path + suffix)).is_file():
                return json.loads(unpack(path.read_bytes()))
        return None
