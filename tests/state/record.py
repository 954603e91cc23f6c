"""Records this release's stack: `.venv/bin/python -m tests.state.record`.

For a new release, first copy the last program.py into releases/VERSION/ and extend it. Never record a published
release again: its users' state does not change either.
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from steady_ecs_sandbox import Sandbox
from tests.adopt.running import BREAKER, by_hand, network
from tests.state.calls import Recorder
from tests.support.ecs import Seen
from tests.support.stacks import Stack

RELEASE = Path(__file__).with_name("releases") / version("steady-ecs")
IMAGES = ("shop:v1", "shop:v2")


def surroundings(box, image):
    """Makes what the program expects to find, and returns its config. Ids must pass the recorder first."""
    elb, cloud_map = box.client("elbv2"), box.client("servicediscovery")
    box.client("ec2").describe_subnets()
    (balancer,) = elb.describe_load_balancers()["LoadBalancers"]
    (listener,) = elb.describe_listeners(LoadBalancerArn=balancer["LoadBalancerArn"])["Listeners"]
    zone = box.client("route53").create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"]
    cloud_map.create_private_dns_namespace(Name="internal", Vpc=box.vpc_id)
    # One subnet: an import stores them sorted, and the replay's ids may sort differently.
    fields = {
        "deploymentConfiguration": BREAKER,
        "networkConfiguration": network(box, subnets=box.subnets[:1]),
    }
    by_hand(box, "legacy", [{"name": "app", "image": image.reference}], **fields)
    return {
        "subnets": ",".join(box.subnets[:2]),
        "listener": listener["ListenerArn"],
        "zone": zone["Id"].rpartition("/")[2],
        "namespace": cloud_map.list_namespaces()["Namespaces"][0]["Id"],
    }


def record(box, directory):
    recorder = Recorder(box)
    first, second = map(box.push, IMAGES)
    config = surroundings(box, first)
    before = recorder.take()
    stack = Stack(box, directory, (RELEASE / "program.py").read_text())
    stack.cli("config", "set-all", *(f"--plaintext={key}={value}" for key, value in config.items()))
    stack.up()
    Seen(box, "web").deploy({"app": second.reference}, env={"app": {"GIT_HASH": "2"}})
    # Only a later run stores what each service last ran. It adopts too, since `import_existing` is for one run.
    config["adopt"] = "true"
    stack.set_config("adopt", "true")
    stack.up()

    state = stack.export(show_secrets=True)
    for resource in state["deployment"]["resources"]:
        for paths_of_this_machine in ("sourcePosition", "stackTrace"):
            resource.pop(paths_of_this_machine, None)
    return state, {"images": IMAGES, "config": config, "before": before, "stack": recorder.take()}


def main():
    with Sandbox() as box, tempfile.TemporaryDirectory() as directory:
        state, account = record(box, directory)
    for name, content in {"state.json": state, "account.json": account}.items():
        (RELEASE / name).write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
    print(f"Recorded {len(state['deployment']['resources'])} resources in {RELEASE}")


if __name__ == "__main__":
    main()
