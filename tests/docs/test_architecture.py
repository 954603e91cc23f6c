"""The architecture page lists the names that the source stores, no more and no fewer."""

import importlib
import pkgutil
import re

from steady_ecs import providers
from steady_ecs.providers.host import Provider
from tests.docs.pages import ROOT, code_spans

LISTED = set(code_spans("docs/architecture.md"))
STORED = r"steady-ecs(?:[:.][\w:-]+|-keep-)"


def test_it_lists_each_token_tag_and_label():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "components").rglob("*.py"))
    assert {name for name in LISTED if re.fullmatch(STORED, name)} == set(re.findall(f'"({STORED})"', source))


def test_it_lists_each_pickled_provider():
    for module in pkgutil.iter_modules(providers.__path__, f"{providers.__name__}."):
        importlib.import_module(module.name)
    ours = [found for found in Provider.__subclasses__() if found.__module__.startswith("steady_ecs.")]
    pickled = {f"{found.__module__}.{found.__name__}" for found in ours}
    assert {name for name in LISTED if name.startswith("steady_ecs.providers.")} == pickled
