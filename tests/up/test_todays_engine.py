"""What a Service must do under today's Pulumi engine, which the sandbox's switches imitate."""

import pytest

from tests.support.cli import on_service
from tests.support.ecs import Seen
from tests.support.examples import dns_namespace
from tests.support.shared_stack import CHECKED
from tests.support.stacks import Stack
from tests.support.switches import INHERIT_OPTIONS, RUN_PROGRAM, both_ways

pytestmark = [pytest.mark.engine, pytest.mark.slow]


class Web:
    """A stack with one service, whose image a pipeline owns."""

    def __init__(self, box, directory, switches):
        self.box = box
        self.first = box.push("web:v1")
        self.app = {"image": self.first.reference, "image_mode": "pipeline", "port": 80, **CHECKED}
        self.stack = Stack(box, directory, "")
        self.stack.env |= switches

    def declare(self, *, before="", cluster="'sandbox'", options="", **arguments):
        """`before`, `cluster` and `options` are code."""
        defaults = {"service_name": "web", "subnets": self.box.subnets, "containers": {"app": self.app}}
        service = f"Service('web', cluster={cluster}, opts=Options({options}), **{defaults | arguments!r})"
        imports = "import pulumi_aws as aws\nfrom pulumi import ResourceOptions as Options"
        self.stack.write("\n".join([imports, "from steady_ecs import Service", before, service]))
        return self.stack

    def release(self, cluster="sandbox"):
        """Deploy a second image, as a pipeline would."""
        image = self.box.push("web:v2")
        Seen(self.box, cluster=cluster).deploy({"app": image.reference})
        return image


@pytest.fixture
def web(live_box, tmp_path, switches):
    return Web(live_box, tmp_path, switches)


def ended(run):
    """The run, once it has succeeded or failed."""
    return run.wait(expect_failure=run.process.wait() != 0)


@both_ways(RUN_PROGRAM)
def test_a_renamed_service_gets_its_tasks_though_the_keys_in_the_state_have_expired(web, switches):
    def with_key(key, **arguments):
        provider = f"provider = aws.Provider('keys', access_key={key!r}, secret_key='secret')"
        return web.declare(before=provider, options="providers=[provider]", **arguments)

    with_key("YESTERDAY").up()
    release = web.release()
    web.box.faults.expire_credentials(when=lambda call: call.access_key == "YESTERDAY")
    stack = with_key("TODAY", service_name="site", replacement="stop_first")
    # Without --run-program, the AWS provider's own refresh would fail on the stored keys.
    result = ended(stack.start("up", refresh=switches == RUN_PROGRAM))
    assert result.ok or "ExpiredToken" in result.output, result.output
    site = Seen(web.box, "site")
    assert site.service["status"] == "ACTIVE"
    assert (site.digests(), result.ok) == ([release.digest], True), result.output


def test_a_hold_stops_a_deletion_though_the_keys_in_the_state_have_expired(live_box, tmp_path):
    web, provider = (
        Web(live_box, tmp_path, {}),
        "provider = aws.Provider('keys', access_key={!r}, secret_key='s')",
    )
    web.declare(before=provider.format("YESTERDAY"), options="providers=[provider]").up()
    live_box.faults.expire_credentials(when=lambda call: call.access_key == "YESTERDAY")
    on_service(live_box, "hold", "--reason", "incident")
    web.stack.write(f"import pulumi_aws as aws\n{provider.format('TODAY')}")
    assert "is on hold: incident" in web.stack.up(expect_failure=True).output
    on_service(live_box, "release")
    web.stack.up()
    assert Seen(live_box).service["status"] == "INACTIVE"


@both_ways(INHERIT_OPTIONS)
def test_a_service_that_is_deleted_with_its_cluster_keeps_its_release_in_a_new_one(web):
    def in_cluster(name):
        cluster = (
            f"cluster = aws.ecs.Cluster('main', name={name!r}, opts=Options(delete_before_replace=False))"
        )
        arguments = {"replacement": "stop_first", "log_group": "mine"}
        return web.declare(
            before=cluster, cluster="cluster.name", options="deleted_with=cluster", **arguments
        )

    # A log group of the service's own would stop the update early, because its replacement has the same name.
    web.box.client("logs").create_log_group(logGroupName="mine")
    in_cluster("old").up()
    release = web.release("old")
    result = ended(in_cluster("new").start("up"))
    # Refusing the update is right too, if the old service still serves.
    digests = Seen(web.box, cluster="new" if result.ok else "old").digests()
    assert digests == [release.digest], result.output


@both_ways(INHERIT_OPTIONS)
def test_a_retained_service_loses_the_access_that_its_code_no_longer_grants(web):
    def access():
        seen = Seen(web.box)
        role = seen.revision["taskRoleArn"].rpartition("/")[2]
        groups = seen.service["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"]
        (group,) = web.box.client("ec2").describe_security_groups(GroupIds=groups)["SecurityGroups"]
        policies = web.box.client("iam").list_role_policies(RoleName=role)["PolicyNames"]
        return {"policies": len(policies), "rules": len(group["IpPermissions"])}

    ec2, cloud_map = web.box.client("ec2"), {"namespace_id": dns_namespace(web.box)["Id"]}
    client = ec2.create_security_group(GroupName="client", Description="d", VpcId=web.box.vpc_id)["GroupId"]
    grants = {
        "task_role_statements": [{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["*"]}],
        "cloud_map": cloud_map | {"clients": {"client": client}},
    }
    web.declare(options="retain_on_delete=True", **grants).up()
    assert access() == {"policies": 1, "rules": 1}
    web.declare(options="retain_on_delete=True", cloud_map=cloud_map).up()
    assert access() == {"policies": 0, "rules": 0}


@both_ways(INHERIT_OPTIONS)
def test_the_move_of_a_retained_service_ends(web):
    retained = {"options": "retain_on_delete=True", "replacement": "start_first"}
    web.declare(**retained).up()
    release = web.release()
    web.declare(service_name="site", **retained).up()
    assert Seen(web.box, "site").digests() == [release.digest]
    assert "sandbox/web will be" not in web.stack.preview().output
