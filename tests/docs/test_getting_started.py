"""The page, followed from top to bottom in the sandbox, with its own files, edits and commands."""

import sys

import pytest

from tests.docs.pages import block_with, blocks
from tests.docs.shell import assert_shows, run
from tests.support.ecs import Seen

pytestmark = pytest.mark.engine

PAGE = "docs/getting-started.md"


def steps():
    sandbox_push = block_with(PAGE, "steady-ecs-sandbox push shop/web")
    left_out = [
        block_with(PAGE, "pip install"),  # It needs a network.
        # The provider waits a minute for a load balancer, so it is only previewed.
        block_with(PAGE, 'curl "'),
    ]
    numbered = [step for step in blocks(PAGE) if step.section[0].isdigit()]
    docker_push = block_with(PAGE, "docker login")
    return [sandbox_push if step == docker_push else step for step in numbered if step not in left_out]


def edit(program, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert program.read_text().count(old) == 1
    program.write_text(program.read_text().replace(old, new))


def release(box):
    """The memory, image and number of the running tasks."""
    seen = Seen(box, "web", "shop")
    variables = seen.variables() if seen.tasks else {}
    return seen.revision["memory"], variables.get("STEADY_ECS_IMAGE", "").partition(":")[2], len(seen.tasks)


def test_a_new_user_gets_from_an_empty_directory_to_a_release_and_back(live_box, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    env = {**live_box.env, "PULUMI_SKIP_CONFIRMATIONS": "true"}
    *building, cleaning = steps()
    variables, output, releases = "", "", []
    for step in building:
        if step.language == "sh":
            output = run(variables + step.text, tmp_path, env)
            variables += "".join(
                line for line in step.text.splitlines(True) if line.startswith("REPOSITORY=")
            )
            releases.append(release(live_box))
        elif step.language == "diff":
            edit(tmp_path / "__main__.py", step.text)
        elif step.language == "text":
            assert_shows(step, output)
        else:
            name = step.text.splitlines()[0].removeprefix("# ")
            (tmp_path / name).write_text(step.text)

    assert list(dict.fromkeys(releases)) == [
        ("512", "", 0),
        ("512", "v2", 1),
        ("1024", "v2", 1),
        ("1024", "v1", 1),
    ]
    assert "aws:lb:LoadBalancer web create" in output
    assert "[advisory]" in output

    run(cleaning.text, tmp_path, env)
    assert live_box.client("ecr").describe_repositories()["repositories"] == []
    assert live_box.client("ecs").list_clusters()["clusterArns"] == [live_box.cluster_arn]
