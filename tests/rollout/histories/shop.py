"""The services of a history, their code, and the kinds of set-up that the dice choose from."""

import itertools
from dataclasses import dataclass, replace

from steady_ecs import with_shield
from tests.rollout.histories.model import BREAKS, SIDECAR, Ledger
from tests.support.lifecycle import policy, rule
from tests.support.quick_stack import QuickStack

APPLICATION = "shop"
MIGRATE, FAIL = "migrate", "false"
"""Commands of a migration."""


@dataclass(frozen=True)
class SetUp:
    names: tuple
    shares_repository: bool
    code_owns_image: bool
    migrating: tuple
    """The members that declare a migration for each release."""
    order: int = 0
    """With 1 each member depends on the one before it, and with -1 on the one after it."""

    @classmethod
    def of_service(cls, dice):
        return cls(("web",), True, dice.random() < 0.2, ("web",) * (dice.random() < 0.3))

    @classmethod
    def of_application(cls, dice):
        names = ("web", "worker", *["idle"] * (dice.random() < 0.2))
        shares = dice.random() < 0.6
        migrating = dice.choice([(), (), ("web",), ("web",), ("worker",) if shares else ("web", "worker")])
        return cls(names, shares, dice.random() < 0.3, migrating, dice.choice([0, 0, 1, -1]))


class Member:
    """One Service. The member "idle" has no tasks, and the worker's container has a name of its own."""

    def __init__(self, account, name, repository):
        self.account, self.name, self.repository = account, name, repository
        self.container = "jobs" if name == "worker" else "app"
        self.stack = QuickStack(account.box, name, desired_count=0 if name == "idle" else 2, containers={})
        self.place = ("sandbox", name)
        """Where its service is. The code may already say otherwise."""
        self.ledger = Ledger(account)
        self.declared = None
        """The release whose image the code names."""
        self.is_autoscaled = False
        self.rested_on = set()
        """Each release that it ran between two steps. One that was taken back within a step is not among them."""

    def __repr__(self):
        return self.name

    @property
    def args(self):
        return self.stack.args

    @property
    def declared_place(self):
        return self.args["cluster"], self.args["service_name"]

    @property
    def code(self):
        """The main container's arguments."""
        return self.stack.container(self.container)

    @property
    def variables(self):
        return self.code["environment"]

    @property
    def has_tasks(self):
        return self.name != "idle"

    def declare(self, release):
        self.declared = replace(release, commit=None)
        self.code["image"] = release.image.reference

    def look(self):
        return self.account.look(self.place)

    def catch_up(self):
        return self.ledger.catch_up(self.place)


class Shop:
    """One service, or an application of two or three."""

    def __init__(self, account, set_up):
        self.account, self.set_up = account, set_up
        self.members = [
            Member(account, name, APPLICATION if set_up.shares_repository else name) for name in set_up.names
        ]
        self.web = self.members[0]
        self.is_application = len(self.members) > 1
        self._numbers = itertools.count(1)
        self.sidecar_tag = account.box.push("sidecar:stable")
        first = self.new_release()
        for member in self.members:
            self._write_code(member, first[member])
        for repository in dict.fromkeys(member.repository for member in self.members):
            account.box.client("ecr").put_lifecycle_policy(
                repositoryName=repository, lifecyclePolicyText=with_shield(policy(rule("any", newest=1)))
            )

    @property
    def working(self):
        return [member for member in self.members if member.has_tasks]

    def new_release(self, behaviour="healthy", **options):
        """Pushes one new tag to each repository. Returns the release of each member."""
        tag, pushed = f"v{next(self._numbers)}", {}
        commit = None if self.set_up.code_owns_image else tag
        for member in self.members:
            if member.repository not in pushed:
                pushed[member.repository] = self.account.push(
                    member.repository, tag, commit, behaviour, **options
                )
        return {member: pushed[member.repository] for member in self.members}

    def migrates(self, member):
        return member.name in self.set_up.migrating

    def choice(self, members):
        """The command's options that name these members."""
        cluster = ["--cluster", self.web.place[0]]
        if self.is_application and members == self.members:
            return [*cluster, "--application", APPLICATION]
        return [*cluster, *(word for member in members for word in ("--service", member.place[1]))]

    def mend_code(self):
        """Takes out of the code whatever keeps a task or a migration from running."""
        for member in self.members:
            member.variables.pop(BREAKS, None)
            member.args["before_rollout"] = (
                {"command": [MIGRATE], "when": "release"} if self.migrates(member) else None
            )

    def _write_code(self, member, first):
        main = {"image_mode": "follow", "environment": {"LEVEL": "1"}}
        if not self.set_up.code_owns_image:
            # A release can make the worker alone crash, by a variable that only its pipeline owns.
            main |= {
                "image_mode": "pipeline",
                "pipeline_env": ["GIT_*", *[BREAKS] * (member.name == "worker")],
            }
        member.args["containers"][member.container] = main | {"port": 3000}
        if member is self.web:
            member.args["containers"][SIDECAR] = {"image": self.sidecar_tag.reference, "image_mode": "follow"}
        if self.is_application:
            member.args["application"] = APPLICATION
        member.declare(first)
