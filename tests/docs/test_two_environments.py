"""The walkthrough of the page on applications, followed in the sandbox with its own program and commands."""

import re
import sys

import pytest

from tests.docs.pages import block_with, blocks
from tests.docs.shell import run
from tests.support.ecs import Seen

pytestmark = [pytest.mark.engine, pytest.mark.slow]

PROGRAM, *COMMANDS = [
    block for block in blocks("docs/applications.md") if block.section == "From staging to production"
]


def state(box, cluster):
    """The digest of each web and worker task, and how many migrations have run."""
    if cluster not in str(box.client("ecs").list_clusters()["clusterArns"]):
        return None
    members = [Seen(box, f"shop-{cluster}-{name}", cluster) for name in ("web", "worker")]
    digests = [digest for seen in members for digest in seen.digests()]
    migrations = [call for call in box.calls.of("RunTask") if call.params["cluster"].endswith(cluster)]
    return digests, len(migrations)


def test_a_web_service_a_worker_and_a_migration_reach_two_environments(live_box, tmp_path):
    box, env = live_box, {**live_box.env, "PULUMI_SKIP_CONFIRMATIONS": "true"}
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "Pulumi.yaml").write_text(block_with("docs/getting-started.md", "# Pulumi.yaml").text)
    # The provider waits a minute for each load balancer. The test of Getting started previews one.
    (tmp_path / "__main__.py").write_text(PROGRAM.text.replace("    load_balancer={},\n", ""))

    variables, digests, states = "", {}, []
    for step in COMMANDS:
        if pushed := re.search(r'docker build .*"\$REPOSITORY:(\w+)"', step.text):
            digests[pushed[1]] = box.push(f"shop:{pushed[1]}").digest
            continue
        run(variables + step.text, tmp_path, env)
        variables += "".join(re.findall(r"^REPOSITORY=.*\n", step.text, re.MULTILINE))
        states.append((state(box, "staging"), state(box, "production")))

    v1, v2 = digests["v1"], digests["v2"]
    assert states == [
        (([], 0), None),
        (([v1] * 2, 1), None),
        (([v1] * 2, 1), ([v1] * 3, 1)),
        (([v2] * 2, 2), ([v2] * 3, 2)),
        (([v2] * 2, 2), ([v1] * 3, 2)),
    ]
