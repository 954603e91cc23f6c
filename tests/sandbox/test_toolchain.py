"""Installing pinned programs. The download is replaced: every engine test relies on the real one."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from steady_ecs_sandbox.engine import engine_environment, toolchain


def executable(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o755)
    return path


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    made = []

    async def download(pin, staging):
        made.append(pin)
        executable(staging / "prefix" / pin.program)
        await asyncio.sleep(0.05)

    monkeypatch.setenv(toolchain.CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.delenv(toolchain.ENGINE_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(toolchain, "_download", download)
    return made


def test_a_program_is_downloaded_once_however_many_ask(downloads, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(toolchain.tool, ["crane"] * 8))
    assert found == {tmp_path / "cache" / "crane-0.21.6" / "bin" / "crane"}
    assert len(downloads) == 1


def test_a_failed_download_leaves_nothing_that_looks_installed(downloads, monkeypatch):
    async def fail(pin, staging):
        executable(staging / "prefix" / pin.program)
        raise ConnectionError("connection reset")

    with monkeypatch.context() as patch:
        patch.setattr(toolchain, "_download", fail)
        with pytest.raises(toolchain.ToolchainError, match=r"(?s)crane 0\.21\.6.*connection reset.*network"):
            toolchain.tool("crane")
    assert toolchain.tool("crane").exists()
    assert len(downloads) == 1


def test_a_damaged_installation_says_how_to_repair_it(downloads):
    toolchain.tool("crane").unlink()
    with pytest.raises(toolchain.ToolchainError, match="Delete that directory"):
        toolchain.tool("crane")


def test_a_cache_that_cannot_be_made_names_the_variable(downloads, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(toolchain.ToolchainError, match=toolchain.CACHE_VARIABLE):
        toolchain.tool("crane")


def test_an_unknown_program_lists_the_known_ones():
    with pytest.raises(toolchain.ToolchainError, match=r"'crain'.*crane"):
        toolchain.install("crain")


def test_the_cache_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv(toolchain.CACHE_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert toolchain.cache_directory() == tmp_path / "steady-ecs-sandbox"


def test_the_pinned_engine_is_used_whatever_else_is_installed(downloads, tmp_path):
    executable(tmp_path / "bin" / "pulumi")
    executable(tmp_path / "bin" / toolchain.AWS_PLUGIN)
    executable(toolchain.aws_plugin_in(tmp_path / "home"))
    assert toolchain.pulumi() == tmp_path / "cache" / "pulumi-3.125.0" / "bin" / "pulumi"
    assert toolchain.official_aws_plugin() is None


@pytest.fixture
def own_engine(downloads, monkeypatch):
    monkeypatch.setenv(toolchain.ENGINE_VARIABLE, "own")


def test_a_misspelled_switch_is_refused(monkeypatch):
    monkeypatch.setenv(toolchain.ENGINE_VARIABLE, "mine")
    with pytest.raises(toolchain.ToolchainError, match="'pinned' or 'own'"):
        toolchain.pulumi()


def test_the_switch_never_falls_back_to_the_pinned_engine(own_engine):
    with pytest.raises(toolchain.ToolchainError, match="no pulumi on PATH"):
        toolchain.pulumi()
    with pytest.raises(toolchain.ToolchainError, match=r"pulumi plugin install resource aws 7\."):
        toolchain.official_aws_plugin()


def test_the_switch_selects_the_users_own_pulumi_and_plugin(own_engine, downloads, tmp_path):
    pulumi = executable(tmp_path / "bin" / "pulumi")
    plugin = executable(toolchain.aws_plugin_in(tmp_path / "home"))
    with engine_environment(tmp_path / "box", "http://127.0.0.1:1") as environment:
        assert shutil.which("pulumi", path=environment["PATH"]) == str(pulumi)
        assert toolchain.aws_plugin_in(Path(environment["PULUMI_HOME"])).samefile(plugin)
        assert environment["AWS_ENDPOINT_URL"] == "http://127.0.0.1:1"
    assert downloads == []


def test_an_enclosing_sandboxs_bridge_is_not_taken_for_the_official_plugin(own_engine, tmp_path):
    plugin = executable(toolchain.aws_plugin_in(tmp_path / "home"))
    plugin.with_name(toolchain.BRIDGE_MARKER).touch()
    with pytest.raises(toolchain.ToolchainError, match="plugin install"):
        toolchain.official_aws_plugin()
