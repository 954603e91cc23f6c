"""Services as a team would declare them: the pipeline owns the app, and all share one sidecar."""

import pulumi

from steady_ecs import Service

fleet = pulumi.Config().require_object("fleet")

for name, image in fleet["apps"].items():
    Service(
        name,
        service_name=name,
        cluster="sandbox",
        subnets=fleet["subnets"],
        desired_count=1,
        **fleet["arguments"],
        containers={
            "app": {"image": image, "image_mode": "pipeline", "port": 3000},
            "otel": {"image": fleet["sidecar"]},
        },
    )
