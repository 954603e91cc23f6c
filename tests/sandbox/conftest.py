"""Plain boto3 shorthand for testing the sandbox's own model."""

import pytest

NETWORK = {"awsvpcConfiguration": {"subnets": ["subnet-1"]}}


class Web:
    """One service, `web`, in the sandbox's cluster."""

    network = NETWORK

    def __init__(self, box):
        self.box, self.ecs = box, box.client("ecs")

    def register(self, image, container=None, sidecars=(), **fields):
        app = {"name": "app", "image": getattr(image, "reference", image), **(container or {})}
        request = {"family": "web", "networkMode": "awsvpc", "cpu": "256", "memory": "512", **fields}
        answer = self.ecs.register_task_definition(containerDefinitions=[app, *sidecars], **request)
        return answer["taskDefinition"]["taskDefinitionArn"]

    def create(self, revision=None, *, rollback=None, settings=None, settle=True, name="web", **fields):
        revision = revision or self.register(self.box.push("app:v1"))
        settings = dict(settings or {})
        if rollback is not None:
            settings["deploymentCircuitBreaker"] = {"enable": True, "rollback": rollback}
        request = {"desiredCount": 1, "launchType": "FARGATE", "networkConfiguration": NETWORK, **fields}
        self.ecs.create_service(
            cluster="sandbox",
            serviceName=name,
            taskDefinition=revision,
            deploymentConfiguration=settings,
            **{key: value for key, value in request.items() if value is not None},
        )
        if settle:
            self.box.settle()
        return revision

    def update(self, **fields):
        return self.ecs.update_service(cluster="sandbox", service="web", **fields)["service"]

    def release(self, behaviour="healthy", container=None):
        revision = self.register(self.box.push("app:next", behaviour), container)
        self.update(taskDefinition=revision)
        return revision

    def describe(self):
        return self.ecs.describe_services(cluster="sandbox", services=["web"])["services"][0]

    def states(self):
        return [(d["taskDefinition"], d["rolloutState"]) for d in self.describe()["deployments"]]

    def events(self):
        return "\n".join(event["message"] for event in self.describe()["events"])

    def tasks(self, status="RUNNING"):
        arns = self.ecs.list_tasks(cluster="sandbox", desiredStatus=status)["taskArns"]
        return self.ecs.describe_tasks(cluster="sandbox", tasks=arns)["tasks"] if arns else []

    def digests(self):
        return [task["containers"][0].get("imageDigest") for task in self.tasks()]

    def run(self, revision, **fields):
        """Starts a standalone task, and returns its ARN."""
        request = {"launchType": "FARGATE", "networkConfiguration": NETWORK, **fields}
        given = {name: value for name, value in request.items() if value is not None}
        return self.ecs.run_task(cluster="sandbox", taskDefinition=revision, **given)["tasks"][0]["taskArn"]

    def task(self, arn, **fields):
        return self.ecs.describe_tasks(cluster="sandbox", tasks=[arn], **fields)["tasks"][0]

    def role(self):
        return self.box.client("iam").create_role(RoleName="web", AssumeRolePolicyDocument="{}")["Role"][
            "Arn"
        ]

    def history(self):
        return self.ecs.list_service_deployments(cluster="sandbox", service="web")["serviceDeployments"]

    def target_group(self, name="web", *, attached=True):
        elb = self.box.client("elbv2")
        group = elb.create_target_group(
            Name=name, Protocol="HTTP", Port=80, VpcId=self.box.vpc_id, TargetType="ip"
        )
        arn = group["TargetGroups"][0]["TargetGroupArn"]
        if attached:
            elb.create_rule(
                ListenerArn=self.box.listener_arn,
                Priority=1,
                Conditions=[{"Field": "path-pattern", "Values": ["/*"]}],
                Actions=[{"Type": "forward", "TargetGroupArn": arn}],
            )
        return {"targetGroupArn": arn, "containerName": "app", "containerPort": 80}

    def logging(self):
        self.box.client("logs").create_log_group(logGroupName="web")
        options = {"awslogs-group": "web", "awslogs-region": "us-east-1", "awslogs-stream-prefix": "ecs"}
        return {"logConfiguration": {"logDriver": "awslogs", "options": options}}

    def log_lines(self, task):
        stream = f"ecs/app/{task['taskArn'].rpartition('/')[2]}"
        events = self.box.client("logs").get_log_events(logGroupName="web", logStreamName=stream)["events"]
        return [event["message"] for event in events]


@pytest.fixture
def web(box):
    return Web(box)
