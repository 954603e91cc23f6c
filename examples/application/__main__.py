"""An application: a web service, a worker and a nightly job on one image, with one migration."""

import pulumi

from steady_ecs import ContainerArgs, PipelineRole, Service

config, stack = pulumi.Config(), pulumi.get_stack()
cluster, subnets = config.require("cluster"), config.require("subnets").split(",")

# The image here is only where the application starts. From then on the pipeline owns it, and GIT_SHA.
app: ContainerArgs = {
    "image": config.require("image"),
    "image_mode": "pipeline",
    "pipeline_env": ["GIT_SHA"],
    "environment": {"STAGE": stack},
}

web = Service(
    "web",
    application="shop",
    cluster=cluster,
    subnets=subnets,
    desired_count=config.get_int("web_count", 1),
    containers={"app": {**app, "command": ["serve"], "port": 3000}},
    routes={"site": {"listener": config.require("listener"), "hosts": [config.require("host")]}},
    before_rollout={"command": ["migrate"], "when": "release", "memory": 2048},
)

worker = Service(
    "worker",
    application="shop",
    cluster=cluster,
    subnets=subnets,
    containers={"app": {**app, "command": ["work"]}},
    scheduled_tasks={
        "invoices": {
            "schedule": "cron(0 3 * * ? *)",
            "command": ["send-invoices"],
            "cpu": 1024,
            "environment": {"BATCH": "500"},
        }
    },
)

role = PipelineRole("release", services=[web, worker], github_subjects=[config.require("github_subject")])
pulumi.export("pipeline_role", role.arn)
