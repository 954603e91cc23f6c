"""Load balancers and subnets that the sandbox does not start with."""

from steady_ecs.resources.traffic import error_alarms


def shifting_balancer(box, kind, port, prefix=""):
    """A service's entry for a new load balancer, whose listener ECS moves between two target groups."""
    elb = box.client("elbv2")
    listens = {"Protocol": "TCP" if kind == "network" else "HTTP", "Port": 80}
    (balancer,) = elb.create_load_balancer(Name=prefix + kind, Type=kind, Subnets=box.subnets)[
        "LoadBalancers"
    ]
    made = [
        elb.create_target_group(Name=prefix + name, VpcId=box.vpc_id, TargetType="ip", **listens)
        for name in ("blue", "green")
    ]
    blue, green = (one["TargetGroups"][0]["TargetGroupArn"] for one in made)
    (listener,) = elb.create_listener(
        LoadBalancerArn=balancer["LoadBalancerArn"],
        DefaultActions=[{"Type": "forward", "TargetGroupArn": blue}],
        **listens,
    )["Listeners"]
    return {
        "targetGroupArn": blue,
        "containerName": "app",
        "containerPort": port,
        "advancedConfiguration": {
            "alternateTargetGroupArn": green,
            "productionListenerRule": listener["ListenerArn"],
            "roleArn": "traffic",
        },
    }


def weights_of(box, entry):
    """The percentages of the traffic that the two groups of a `shifting_balancer` get."""
    advanced = entry["advancedConfiguration"]
    (listener,) = box.client("elbv2").describe_listeners(ListenerArns=[advanced["productionListenerRule"]])[
        "Listeners"
    ]
    (default,) = box.client("elbv2").describe_rules(ListenerArn=listener["ListenerArn"])["Rules"]
    (action,) = default["Actions"]
    listed = [action] if "TargetGroupArn" in action else action["ForwardConfig"]["TargetGroups"]
    weights = {one["TargetGroupArn"]: one.get("Weight", 100) for one in listed}
    return tuple(
        weights.get(arn, 0) for arn in (entry["targetGroupArn"], advanced["alternateTargetGroupArn"])
    )


def pause_hook(stage="POST_TEST_TRAFFIC_SHIFT", **fields):
    return {"targetType": "PAUSE", "lifecycleStages": [stage], **fields}


def ipv6_subnet(box, *, dual_stack, assigns=True):
    """A subnet of the default VPC, with the block 2001:db8::/64. Returns its id."""
    ec2 = box.client("ec2")
    ipv4 = {"CidrBlock": "172.31.200.0/24"} if dual_stack else {"Ipv6Native": True}
    subnet = ec2.create_subnet(VpcId=box.vpc_id, Ipv6CidrBlock="2001:db8::/64", **ipv4)["Subnet"]["SubnetId"]
    ec2.modify_subnet_attribute(SubnetId=subnet, AssignIpv6AddressOnCreation={"Value": assigns})
    return subnet


def guarded(box, name, strategy="BLUE_GREEN", *, hooks=(), max_error_percent=None):
    """A `QuickStack`'s settings for a service whose traffic ECS shifts, with the alarms that `Service` would make."""
    entry, names = shifting_balancer(box, "application", 3000, f"{name}-"), []
    listener = entry["advancedConfiguration"]["productionListenerRule"]
    balancer = listener.replace(":listener/", ":loadbalancer/").rpartition("/")[0]
    groups = (entry["targetGroupArn"], entry["advancedConfiguration"]["alternateTargetGroupArn"])
    for group in groups if max_error_percent is not None else ():
        names.append(f"{name}-errors-{len(names) + 1}")
        box.client("cloudwatch").put_metric_alarm(
            AlarmName=names[-1],
            **alarm_in_api_shape(
                error_alarms.arguments(name, max_error_percent),
                error_alarms.queries(name, balancer, group, 10),
            ),
        )
    configuration = {
        "strategy": strategy,
        "bakeTimeInMinutes": 3 * bool(names),
        "lifecycleHooks": list(hooks),
        "alarms": {"alarmNames": names, "enable": bool(names), "rollback": True},
    }
    return {"loadBalancers": [entry], "deploymentConfiguration": configuration}


def alarm_in_api_shape(arguments, queries):
    """From pulumi-aws's arguments to PutMetricAlarm's, which CloudFormation shares."""

    def titled(found):
        return {key.title().replace("_", ""): value for key, value in found.items()}

    def query(found):
        own, metric = titled({"return_data": False, **found}), titled(found.get("metric", {}))
        if own.pop("Metric", None):
            metric["Dimensions"] = [
                {"Name": key, "Value": value} for key, value in metric["Dimensions"].items()
            ]
            own["MetricStat"] = {"Period": metric.pop("Period"), "Stat": metric.pop("Stat"), "Metric": metric}
        return own

    return titled(arguments) | {"Metrics": list(map(query, queries))}
