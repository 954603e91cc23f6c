"""The guard of a rule, in random series of edits that succeed, fail or are cut short."""

import random

import pytest

from steady_ecs.aws.connection import Connection, connection_text
from steady_ecs.providers.rule_guard import RuleGuardProvider
from tests.support.quick_stack import aws_of


class Firewall:
    """Each place is a peer that may be admitted."""

    def __init__(self, box):
        self.ec2 = box.client("ec2")
        self.group, *self.places = (
            self.ec2.create_security_group(GroupName=name, Description="-", VpcId=box.vpc_id)["GroupId"]
            for name in "gabcd"
        )

    def declared(self, peer):
        return {"group": self.group, "direction": "ingress", "peer": peer, "ports": [80, 80]}

    def create(self, peer):
        rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "UserIdGroupPairs": [{"GroupId": peer}]}
        made = self.ec2.authorize_security_group_ingress(GroupId=self.group, IpPermissions=[rule])
        return made["SecurityGroupRules"][0]["SecurityGroupRuleId"]

    def delete(self, rule):
        self.ec2.revoke_security_group_ingress(GroupId=self.group, SecurityGroupRuleIds=[rule])

    def rules(self):
        found = self.ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [self.group]}])
        admitting = (rule for rule in found["SecurityGroupRules"] if not rule["IsEgress"])
        return {rule["SecurityGroupRuleId"]: rule["ReferencedGroupInfo"]["GroupId"] for rule in admitting}


class Listeners:
    """Each place is a listener, on which the rule wants priority 10. Priority 11 is taken."""

    def __init__(self, box):
        self.elb = box.client("elbv2")
        balancer = self.elb.describe_listeners(ListenerArns=[box.listener_arn])["Listeners"][0][
            "LoadBalancerArn"
        ]
        reply = {"StatusCode": "404", "ContentType": "text/plain"}
        self.actions = [{"Type": "fixed-response", "FixedResponseConfig": reply}]
        listener = {"LoadBalancerArn": balancer, "Protocol": "HTTP", "DefaultActions": self.actions}
        self.places = [
            self.elb.create_listener(**listener, Port=port)["Listeners"][0]["ListenerArn"]
            for port in range(81, 85)
        ]
        self.neighbours = [self.create(place, 11) for place in self.places]

    def declared(self, listener):
        return {"listener": listener, "target_group": "unused", "priority": 10}

    def create(self, listener, priority=10):
        conditions = [{"Field": "path-pattern", "Values": ["/a"]}]
        made = self.elb.create_rule(
            ListenerArn=listener, Priority=priority, Conditions=conditions, Actions=self.actions
        )
        return made["Rules"][0]["RuleArn"]

    def delete(self, rule):
        self.elb.delete_rule(RuleArn=rule)

    def rules(self):
        return {
            rule["RuleArn"]: place if rule["Priority"] == "10" else None
            for place in self.places
            for rule in self.elb.describe_rules(ListenerArn=place)["Rules"]
            if not rule["IsDefault"] and rule["RuleArn"] not in self.neighbours
        }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [Firewall, Listeners])
def test_any_edit_can_be_made_and_no_rule_that_is_needed_is_touched(box, monkeypatch, kind, seed):
    """Pulumi's part: it creates a rule for each new place, and deletes the replaced ones after a success."""
    monkeypatch.setattr("steady_ecs.aws.connection.connect", lambda _: aws_of(box))
    aws, choose, guard = kind(box), random.Random(seed).choice, RuleGuardProvider()
    place, somebody_elses = aws.places[0], aws.places[-1]
    theirs, in_use, replaced = aws.create(somebody_elses), aws.create(place), []
    state = guard.apply({}, {"rule": aws.declared(place)})
    for _ in range(25):
        wanted, ending = choose(aws.places), choose(["succeeds", "fails", "fails", "killed after the guard"])
        if state["rule"] != aws.declared(wanted):
            state = guard.apply(
                state, {"rule": aws.declared(wanted), "connection": connection_text(Connection(box.region))}
            )
        assert (aws.rules()[in_use], aws.rules()[theirs]) == (place, somebody_elses)
        if wanted == somebody_elses or ending == "killed after the guard":
            continue
        if wanted != place:
            replaced.append(in_use)
            place, in_use = wanted, aws.create(wanted)
        while ending == "succeeds" and replaced:
            if (rule := replaced.pop()) in aws.rules():
                aws.delete(rule)
