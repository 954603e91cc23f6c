"""The faults that the histories find in today's product. Delete each one's line when it is mended.

A history that meets only these is an expected failure. Each names one seed that shows it, which must go on failing.
"""

from typing import NamedTuple


class Fault(NamedTuple):
    how: str
    """As the judge words it."""
    kind: str
    seed: int
    words: str = ""
    """From the history's log or its last run's output, where the judge's words also fit other faults."""

    def explains(self, broken):
        return broken.how == self.how and self.words in broken.story


KNOWN_FAULTS = [
    Fault("`up` deployed a member before its release's migration had passed", "application", 15),
    Fault("under `up`, a member kept a release that failed", "application", 3),
    Fault("status does not see a split", "application", 17, "code_owns_image=True"),
    Fault("a return to an earlier image ran its migration", "service", 33),
    Fault("a renamed container lost the release", "service", 9),
    Fault("an edit ran a migration with no new image", "service", 510, "rename_container"),
    Fault("a renamed container left a service that does not serve", "service", 901),
    Fault("a release that runs, or the one before it, was deleted", "service", 10159, "rename_container"),
    Fault("a held service was deleted", "service", 24),
    Fault("a move with replacement=None had downtime", "service", 56),
    Fault("a move, once killed, failed", "service", 199, "not idempotent"),
    Fault("a replacement, once killed, failed", "service", 805, "not idempotent"),
]
