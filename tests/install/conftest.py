"""New virtual environments outside the checkout, with the package installed as a user would have it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
LOCK = ROOT / "requirements-dev.txt"
SOURCES = ("cli", "components", "policies", "sandbox")


def run(*command, status=0, **options):
    """Standard output and error together. Any other exit status fails the test."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


def uv(*arguments):
    """With pip's index, which `make setup` used, unless uv's variables name one."""
    env = {"UV_SYSTEM_CERTS": "true", **os.environ}
    setting = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    index = env.get("PIP_INDEX_URL") or subprocess.run(setting, capture_output=True, text=True).stdout.strip()
    if index and "UV_INDEX_URL" not in env:
        env.setdefault("UV_DEFAULT_INDEX", index)
    run(find_uv_bin(), *arguments, env=env)


class Installation:
    """An activated environment. Commands run in `project`, a copy of the user's project beside this file."""

    def __init__(self, directory, *requirements):
        self.venv, self.project = directory / "venv", directory / "project"
        self.python = self.venv / "bin/python"
        shutil.copytree(Path(__file__).with_name("project"), self.project)
        uv("venv", "--python", sys.executable, self.venv)
        locked = ["--constraints", LOCK, "--build-constraints", LOCK]
        uv("pip", "install", "--python", self.python, *locked, *requirements)
        path = [entry for entry in os.get_exec_path() if Path(entry) != Path(sys.executable).parent]
        self._path = os.pathsep.join([str(self.python.parent), *path])

    def run(self, program, *arguments, status=0, env=os.environ):
        """`program` is one of this environment's, or an absolute path."""
        env = {name: env[name] for name in env if not name.startswith(("PYTHON", "PYTEST", "MYPY"))}
        env |= {"PATH": self._path, "VIRTUAL_ENV": str(self.venv)}
        return run(self.venv / "bin" / program, *arguments, status=status, cwd=self.project, env=env)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from the source distribution, so a file that is missing there is missing here."""
    directory = tmp_path_factory.mktemp("dist")
    uv("build", "--no-build-isolation", "--python", sys.executable, "--out-dir", directory, ROOT)
    (built,) = directory.glob("*.whl")
    return built


@pytest.fixture(scope="session")
def with_extras(tmp_path_factory, wheel):
    return Installation(tmp_path_factory.mktemp("with-extras"), f"{wheel}[policies,sandbox]", "pytest")


@pytest.fixture(scope="session")
def without_extras(tmp_path_factory, wheel):
    return Installation(tmp_path_factory.mktemp("without-extras"), wheel, "pytest")


@pytest.fixture(scope="session")
def git_url(tmp_path_factory):
    """Of a new repository, so that the working tree is tested and not the last commit."""
    repository = tmp_path_factory.mktemp("repository")
    for source in SOURCES:
        shutil.copytree(ROOT / source, repository / source, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "true"}
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Test"]):
        run("git", *arguments, cwd=repository, env=env)
    return f"git+{repository.as_uri()}"


@pytest.fixture
def from_git(tmp_path, git_url):
    return Installation(tmp_path, f"steady-ecs[policies,sandbox] @ {git_url}")


@pytest.fixture(scope="session", params=["checkout", "git"])
def command_only(request, tmp_path_factory, git_url):
    source = ROOT / "cli" if request.param == "checkout" else f"{git_url}#subdirectory=cli"
    return Installation(tmp_path_factory.mktemp("command-only"), source)
