"""Pinned programs from conda-forge, installed once into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

CACHE_VARIABLE = "STEADY_ECS_SANDBOX_CACHE"
ENGINE_VARIABLE = "STEADY_ECS_SANDBOX_ENGINE"
CHANNEL = "conda-forge"
AWS_PLUGIN = "pulumi-resource-aws"
BRIDGE_MARKER = ".steady-ecs-bridge"
"""A file beside the bridge's launcher, so that a nested sandbox does not take it for the official plugin."""


class ToolchainError(RuntimeError):
    """A program is unknown or could not be installed."""


@dataclass(frozen=True)
class Pin:
    version: str
    packages: tuple[str, ...]
    program: str
    """Where the executable is in the installation, as a glob."""


PINS = {
    "pulumi": Pin("3.125.0", ("pulumi-core", "pulumi-sdk-python"), "bin/pulumi"),
    "terraform-provider-aws": Pin(
        "6.46.0", ("terraform-provider-aws",), "plugins/**/terraform-provider-aws_v*"
    ),
    "actionlint": Pin("1.7.12", ("actionlint",), "bin/actionlint"),
    "crane": Pin("0.21.6", ("crane",), "bin/crane"),
    "opentofu": Pin("1.11.5", ("opentofu",), "bin/tofu"),
}


def cache_directory() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steady-ecs-sandbox"


def tool(name: str) -> Path:
    """The executable of a pinned program, installed first if the cache lacks it."""
    if name not in PINS:
        raise ToolchainError(f"{name!r} is not a pinned program. Choose from: {', '.join(PINS)}.")
    pin = PINS[name]
    prefix = cache_directory() / f"{name}-{pin.version}"
    try:
        if not prefix.exists():
            with locked(prefix):
                if not prefix.exists():
                    _install(name, pin, prefix)
    except OSError as error:
        raise ToolchainError(
            f"Could not install {name} in {prefix}: {error}. Set {CACHE_VARIABLE} to a writable directory."
        ) from error
    for program in prefix.glob(pin.program):
        return program
    raise ToolchainError(f"{prefix} has no {pin.program}. Delete that directory to install {name} again.")


def install(*names: str) -> dict[str, Path]:
    """The executables of several pinned programs, by name."""
    return {name: tool(name) for name in names}


def uses_own_engine() -> bool:
    """Whether the user asked for their own Pulumi CLI and the official AWS plugin."""
    choice = os.environ.get(ENGINE_VARIABLE) or "pinned"
    if choice not in ("pinned", "own"):
        raise ToolchainError(f"{ENGINE_VARIABLE} is {choice!r}. Set it to 'pinned' or 'own'.")
    return choice == "own"


def pulumi() -> Path:
    """The pinned Pulumi CLI, or the one on PATH if the user asked for their own."""
    if not uses_own_engine():
        return tool("pulumi")
    if found := shutil.which("pulumi"):
        return Path(found)
    raise ToolchainError(f"{ENGINE_VARIABLE} is 'own', but there is no pulumi on PATH. Install it first.")


def official_aws_plugin() -> Path | None:
    """The official AWS plugin if the user asked for their own engine. Otherwise the bridge stands in."""
    if not uses_own_engine():
        return None
    if found := shutil.which(AWS_PLUGIN):
        return Path(found)
    installed = aws_plugin_in(Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi"))
    if installed.exists() and not installed.resolve().with_name(BRIDGE_MARKER).exists():
        return installed.resolve()
    raise ToolchainError(
        f"{ENGINE_VARIABLE} is 'own', but the official AWS plugin is not at {installed}. "
        f"Run: pulumi plugin install resource aws {metadata.version('pulumi-aws')}"
    )


def aws_plugin_in(pulumi_home: Path) -> Path:
    return pulumi_home / "plugins" / f"resource-aws-v{metadata.version('pulumi-aws')}" / AWS_PLUGIN


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Keep other processes from building `target` at the same time."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f"{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(name: str, pin: Pin, prefix: Path) -> None:
    print(f"Installing {name} {pin.version} from {CHANNEL} into {prefix}", file=sys.stderr)
    staging = prefix.with_name(f"{prefix.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        # On a thread of its own, because the caller may already run an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, _download(pin, staging)).result()
    except Exception as error:  # rattler's errors share no base class
        raise ToolchainError(
            f"Could not install {name} {pin.version} from {CHANNEL}: {error}\n"
            f"This needs the network once, and {prefix.parent} must be writable. "
            "Behind a proxy, set HTTPS_PROXY and SSL_CERT_FILE."
        ) from error
    else:
        (staging / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


async def _download(pin: Pin, staging: Path) -> None:
    import rattler  # slow to import, and needed only once

    records = await rattler.solve(
        [CHANNEL],
        [f"{package} =={pin.version}" for package in pin.packages],
        gateway=rattler.Gateway(cache_dir=staging / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    # These are self-contained Go programs. Their dependencies would put a second Python on PATH.
    wanted = [record for record in records if record.name.normalized in pin.packages]
    await rattler.install(wanted, staging / "prefix", cache_dir=staging / "packages", show_progress=False)
