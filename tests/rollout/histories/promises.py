"""The seven promises, and what a run is asked to do. The judges hold every run to them."""

from dataclasses import dataclass, field

from tests.rollout.histories.model import Release

PROMISES = {
    1: "Every field has one owner, and no one's change is undone by another's",
    2: "Nothing changed, nothing happens",
    3: "Success means it is running, and that was seen last",
    4: "What runs can be started again, and so can the release that rollback would choose",
    5: "Check first, then write",
    6: "An application moves as one, or the report says what each member runs",
    7: "No edit loses a release, and there is downtime only where the code asks for it",
}


class Broken(AssertionError):
    """A broken promise. `how` has no detail of one history, so that failures can be counted by kind."""

    def __init__(self, promise, how, detail=""):
        super().__init__(f"{how}. Promise {promise}: {PROMISES[promise]}.\n{detail}")
        self.promise, self.how = promise, how
        self.story = ""
        """The history's steps so far, and what its last run printed."""


def keep(promise, is_kept, how, detail=""):
    if not is_kept:
        raise Broken(promise, how, detail)


@dataclass
class Intent:
    """What one run is asked to do, and what stands in its way."""

    verb: str
    members: list
    goals: dict = field(default_factory=dict)
    """The release that each member is to get. One that is left out must keep whichever it has."""
    code: dict = field(default_factory=dict)
    """For `up`, each member's memory, its variables, and the digests that its sidecar may have."""
    count: int | None = None
    """For `scale`."""
    can_run: bool = True
    """Whether the tasks can run on every member."""
    migration: str | None = None
    """The command that is to run before every new revision, besides any that the code declares for a release."""
    migration_fails: bool = False
    proof: str | None = None
    """Which of "verify" and "stable-for" was asked for."""
    verify_fails: bool = False
    is_held: bool = False
    refusals: list = field(default_factory=list)
    """Words of the refusals that would be right."""
    must_refuse: bool = False
    is_certain: bool = True
    """False for a rollback whose goals the model cannot tell, and has taken from a dry run."""
    undecided: list = field(default_factory=list)
    """The members for which not even a dry run tells. Each must end on an image that has run."""

    @property
    def is_rollback(self):
        return self.verb.startswith("rollback")

    @property
    def is_good(self):
        return self.can_run and not self.migration_fails and not self.verify_fails

    def is_met_by(self, member, content):
        if content.release != self.goals.get(member, content.release):
            return False
        if member not in self.code:
            return True
        memory, variables, sidecars = self.code[member]
        return (content.memory, content.variables) == (memory, variables) and content.sidecar in sidecars


@dataclass(frozen=True)
class Rival:
    """What somebody else did to one member in the middle of a run."""

    kind: str
    """A "release" by another tool, or our own "rollback", "restart" or "up"."""
    member: object
    release: Release
    revision: str
    waited: bool
    moves: bool = True
    """Whether it changed the release."""
    left: Release | None = None
    """For one of our own commands, the release that the service was on or moving to before."""


def rivals_in(run, member=None):
    """Each `Rival`, with the `Happened` that made it."""
    found = [(rival, happened) for happened in run.of("rival", "takeover") for rival in happened.detail]
    return [(rival, happened) for rival, happened in found if member in (None, rival.member)]
