"""The registry client against crane, as both the server and the second opinion."""

import os
import re
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from steady_ecs.aws.session import Aws
from steady_ecs.errors import ImageNotFoundError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.registry.resolver import Images
from steady_ecs_sandbox.engine.toolchain import tool


@pytest.fixture(scope="module")
def crane(tmp_path_factory):
    directory = tmp_path_factory.mktemp("crane")
    environment = os.environ | {"DOCKER_CONFIG": str(directory)}
    tarfile.open(directory / "layer.tar", "w").close()

    def run(*arguments):
        return subprocess.check_output(
            [tool("crane"), *arguments], env=environment, cwd=directory, text=True, stderr=subprocess.DEVNULL
        ).strip()

    serve = [tool("crane"), "registry", "serve", "--address", "127.0.0.1:0"]
    with subprocess.Popen(serve, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = re.search(r"port (\d+)", server.stderr.readline())[1]
            yield SimpleNamespace(run=run, host=f"127.0.0.1:{port}")
        finally:
            server.kill()


@pytest.mark.parametrize("style", ["oci", "docker"])
def test_digests_and_platforms_are_the_ones_crane_gives(crane, style):
    repository, is_oci = f"{crane.host}/team/{style}", style == "oci"
    crane.run("append", f"--oci-empty-base={is_oci}", "-f", "layer.tar", "-t", f"{repository}:base")
    amd, arm, multi = (f"{repository}:{tag}" for tag in ("amd64", "arm64", "multi"))
    crane.run("mutate", f"{repository}:base", "--set-platform", "linux/amd64", "-t", amd)
    crane.run("mutate", f"{repository}:base", "--set-platform", "linux/arm64/v8", "-t", arm)
    crane.run("index", "append", f"--docker-empty-base={not is_oci}", "-m", amd, "-m", arm, "-t", multi)
    expected = {image: crane.run("digest", image) for image in (amd, arm, multi)}
    images = Images(Aws(None))

    assert {image: images.digest(parse_reference(image)) for image in expected} == expected
    assert images.inspect(parse_reference(arm)).platforms == {"linux/arm64"}
    index = images.inspect(parse_reference(multi))
    assert index.platforms == {"linux/amd64", "linux/arm64"}
    assert index.children == {expected[amd], expected[arm]}
    with pytest.raises(ImageNotFoundError, match="Nearest tags: 'multi'"):
        images.digest(parse_reference(f"{repository}:mutli"))
