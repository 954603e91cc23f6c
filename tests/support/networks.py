"""Load balancers and subnets that the sandbox does not start with."""


def shifting_balancer(box, kind, port):
    """A service's entry for a new load balancer, whose listener ECS moves between two target groups."""
    elb = box.client("elbv2")
    listens = {"Protocol": "TCP" if kind == "network" else "HTTP", "Port": 80}
    (balancer,) = elb.create_load_balancer(Name=kind, Type=kind, Subnets=box.subnets)["LoadBalancers"]
    made = [
        elb.create_target_group(Name=name, VpcId=box.vpc_id, TargetType="ip", **listens)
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
