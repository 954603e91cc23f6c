"""AWS refuses a write to a scalable target while another is pending."""

import pulumi

from steady_ecs import Service
from tests.support.mocks import WithArns, run_mocked


def test_each_write_to_an_autoscaler_waits_for_all_before_it():
    writes = []

    def note(args):
        if args.type_.endswith((":ScalingRange", "policy:Policy", ":ScheduledAction")):
            writes.append((args.resource, args.opts.depends_on or []))

    def program():
        schedules = {"day": {"schedule": "cron(0 8 * * ? *)", "min": 3}, "night": {"schedule": "rate(1 day)"}}
        Service(
            "web",
            cluster="main",
            subnets=["a"],
            containers={"app": {"image": "nginx:1"}},
            scaling={"max": 4, "cpu": 60, "memory": 70, "schedules": schedules},
            opts=pulumi.ResourceOptions(transformations=[note]),
        )

    run_mocked(program, WithArns())
    assert len(writes) == 5
    for index, (_, awaited) in enumerate(writes):
        assert all(earlier in awaited for earlier, _ in writes[:index])
