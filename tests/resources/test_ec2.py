import pytest

from tests.support.ecs import Seen
from tests.support.examples import Example, dns_namespace, targets_of

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_bridge_services_daemons_and_singletons_keep_their_release_through_a_code_change(live_box, tmp_path):
    box, ecs = live_box, live_box.client("ecs")
    web_hosts = box.add_hosts(2, attributes={"tier": "web"})
    box.add_hosts(1)
    example = Example(box, tmp_path, "ec2", namespace_id=dns_namespace(box)["Id"])
    example.up_with_policies()
    web, agent, clock = (Seen(box, name) for name in ("web", "agent", "clock"))

    hosts = [task["containerInstanceArn"] for task in web.tasks]
    described = ecs.describe_container_instances(cluster="sandbox", containerInstances=hosts)
    assert len(hosts) == 2
    assert {host["ec2InstanceId"] for host in described["containerInstances"]} <= set(web_hosts)
    assert [found["type"] for found in web.service["placementStrategy"]] == ["spread", "binpack"]
    assert "memory" not in web.revision
    assert (web.container()["memory"], web.container("metrics")["memoryReservation"]) == (384, 64)
    targets = targets_of(box, web.service["loadBalancers"][0]["targetGroupArn"])
    assert [(port >= 32768, state) for port, state in targets] == [(True, "healthy")] * 2
    assert web.service["serviceRegistries"][0]["containerPort"] == 3000
    assert len({task["containerInstanceArn"] for task in agent.tasks}) == 3
    assert agent.revision["family"] == "agent"
    assert [volume["host"] for volume in agent.revision["volumes"]] == [{"sourcePath": "/var/log"}]

    release = example.release("web", "agent", "clock")
    box.add_hosts(1)
    box.settle()
    example.assert_nothing_to_do()

    (old,) = clock.tasks
    histories = agent.history, clock.history
    example.edit(('"memory": 128', '"memory": 256'), ('"memory": 96', '"memory": 192'))
    example.up()
    assert (agent.since(histories[0]), clock.since(histories[1])) == ((1, 1), (1, 1))
    assert (agent.container()["memory"], agent.digests()) == (256, [release.digest] * 4)
    (new,), (old,) = clock.tasks, ecs.describe_tasks(cluster="sandbox", tasks=[old["taskArn"]])["tasks"]
    assert old["stoppedAt"] <= new["createdAt"]
    assert clock.digests() == [release.digest]
