"""What the verbs that release share: how a release is proved and ordered, and how it is reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

from steady_ecs.cli import options
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import Number, combined, option
from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.pipeline.verify_command import DEFAULT_TIMEOUT, VerifyCommand
from steady_ecs.rollout.dry_run import dry_run
from steady_ecs.rollout.loop import roll_out
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import Goal


@frozen
class Proof:
    verify: VerifyCommand | None = None
    stable_for: int = 0
    has_unused_timeout: bool = False

    @classmethod
    def of(cls, verify: str | None, verify_timeout: int, stable_for: int) -> Proof:
        command = (
            None if verify is None else VerifyCommand(options.words_of(verify, "--verify"), verify_timeout)
        )
        return cls(command, stable_for, verify is None and verify_timeout != DEFAULT_TIMEOUT)

    def __bool__(self) -> bool:
        return bool(self.verify or self.stable_for)

    def added_to(self, rollout: RolloutOptions) -> RolloutOptions:
        if self and rollout.wait == "none":
            name = "--verify" if self.verify else "--stable-for"
            raise InputError("needs the rollout to be waited for. Leave out --no-wait.", path=name)
        return replace(rollout, stable_for=self.stable_for)


_NO_PROOF = Proof()
proof = combined(
    "proof",
    Proof.of,
    option(
        "--verify",
        "COMMAND",
        "Run this here once all services serve or are paused. If it fails, all go back.",
    ),
    options.seconds("--verify-timeout", "Then it has failed.", DEFAULT_TIMEOUT),
    options.seconds("--stable-for", "Watch this long, and go back on a crash.", 0, least=0),
)
sequence = option(
    "--sequence",
    "N",
    "The build's number. A lower one never replaces a higher.",
    type=Number(0, 10**30),
)


def check_release_name(name: str | None, flag: str) -> None:
    if name == "":
        raise InputError("is empty. Give a tag or a revision.", path=flag)


def release(
    run: Invocation,
    choice: Choice,
    goals: Sequence[Goal],
    rollout: RolloutOptions,
    *,
    is_dry_run: bool,
    proof: Proof = _NO_PROOF,
    notes: Sequence[str] = (),
) -> NoReturn:
    verify = proof.verify
    if proof.has_unused_timeout:
        run.context.say("--verify-timeout is only for --verify, which is not given.")
    if is_dry_run:
        then = ["The release would then have to pass its proof, or else go back, even if it runs already."]
        run.show(choice, dry_run(run.context, goals, rollout), [*notes, *(then if proof else [])])
    prepared_for = run.context.clock.monotonic() - run.context.began_at
    report = roll_out(run.context, goals, rollout, partial(verify.run, run.context) if verify else None)
    run.conclude(choice, report.after_checks_of(prepared_for).noting(*notes))
