"""The dice of a history, and its log, which is printed when a promise is broken."""

import itertools

from tests.rollout.histories.attempts import WRITES, Attempt


class Story:
    def __init__(self, box, dice):
        self.box, self.dice = box, dice
        self.log, self.last_text = [], ""
        self.numbers = itertools.count(2)

    def note(self, text):
        self.log.append(f"    {text}")

    def chance(self, share):
        return self.dice.random() < share

    def attempt(self, work, disturbances=()):
        self.note(", ".join(map(str, disturbances)) or "undisturbed")
        attempt = Attempt(self.box, disturbances).run(work)
        writes = [
            f"{call.operation} {call.params.get('taskDefinition', '').rpartition('/')[2]}"
            for call in attempt.calls(*WRITES)
        ]
        self.note(f"-> {attempt.ending.verdict} after {writes}, {[found.name for found in attempt.happened]}")
        self.last_text = attempt.ending.text
        return attempt
