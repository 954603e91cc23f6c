"""Every component, dynamic provider and part, as a user of this release declares them."""

import pulumi

from steady_ecs import Image, PipelineRole, Repository, Service, TaskDefinition

config = pulumi.Config()
subnets = config.require("subnets").split(",")
cluster = "arn:aws:ecs:us-east-1:123456789012:cluster/sandbox"
image = "123456789012.dkr.ecr.us-east-1.amazonaws.com/shop:v1"

Repository("app", retention=[{"keep_newest": 10}], delete_images_on_destroy=True)
pulumi.export("pinned", Image("tool", image=image).pinned)
TaskDefinition("job", containers={"app": {"image": image, "environment": {"KEY": pulumi.Output.secret("x")}}})

web = Service(
    "web",
    service_name="web",
    application="shop",
    cluster=cluster,
    subnets=subnets,
    ecs_exec=True,
    containers={
        "app": {"image": image, "image_mode": "pipeline", "pipeline_env": ["GIT_HASH"], "port": 3000},
        "sidecar": {"image": image},
    },
    load_balancer={"subnets": subnets, "domain": "shop.example.com", "zone_id": config.require("zone")},
    strategy={"type": "blue_green", "bake_minutes": 3, "max_error_percent": 2},
    scaling={"max": 4, "cpu": 60, "schedules": {"day": {"schedule": "cron(0 8 ? * MON-FRI *)", "min": 2}}},
    scheduled_tasks={"sitemap": {"schedule": "cron(0 3 * * ? *)", "command": ["build-sitemap"]}},
)
pulumi.export("url", web.url)

worker = Service(
    "worker",
    service_name="worker",
    application="shop",
    replacement="start_first",
    cluster=cluster,
    subnets=subnets,
    containers={"app": {"image": image, "image_mode": "pipeline", "pipeline_env": ["GIT_HASH"]}},
    before_rollout={"command": ["migrate"], "when": "release", "memory": 1024},
    stable_for=5,
)
PipelineRole(
    "release",
    services=[web, worker],
    ecs_exec=True,
    github_subjects=["repo:acme/shop:environment:production"],
)

Service(
    "api",
    service_name="api",
    cluster=cluster,
    subnets=subnets,
    containers={"app": {"image": image, "port": 4000}},
    routes={"api": {"listener": config.require("listener"), "paths": ["/api/*"]}},
    strategy={"type": "code_deploy"},
)

Service(
    "cache",
    service_name="cache",
    cluster=cluster,
    subnets=subnets,
    desired_count=2,
    containers={"app": {"image": image, "port": 6379}},
    cloud_map={"namespace_id": config.require("namespace"), "clients": {"web": web.security_group.id}},
)

buckets = [
    f"arn:aws:s3:::reports-of-the-shop-in-all-of-its-many-markets-{number:03}/*" for number in range(90)
]
Service(
    "checkout",
    service_name="checkout",
    cluster=cluster,
    subnets=subnets,
    containers={"app": {"image": image, "port": 5000}},
    routes={"checkout": {"listener": config.require("listener"), "paths": ["/checkout/*"]}},
    strategy={"type": "canary", "pause": True},
    # So many grants take managed policies.
    task_role_statements=[{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": buckets}],
)

if config.get_bool("adopt"):
    Service(
        "legacy",
        service_name="legacy",
        cluster=cluster,
        import_existing=True,
        subnets=subnets[:1],
        security_groups=[],
        family="legacy-tasks",
        task_role=False,
        execution_role="arn:aws:iam::123456789012:role/execution",
        log_group=False,
        containers={"app": {"image": image, "image_mode": "locked"}},
        service_args={"availability_zone_rebalancing": "ENABLED"},
    )
