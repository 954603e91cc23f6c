"""`steady-ecs deploy`."""

from __future__ import annotations

from collections.abc import Sequence

from steady_ecs.cli import options, releasing
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.invocation import Invocation
from steady_ecs.cli.verb import combined, option, verb
from steady_ecs.errors import InputError
from steady_ecs.model.image_ref import is_tag
from steady_ecs.model.one_off import OneOff
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.deploy import deploy_goals, share_out
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.text import shown


def _before(before: str | None, before_container: str | None, before_timeout: int) -> OneOff:
    """Without --before, the task that is returned has an empty command."""
    if before is None and before_container:
        raise InputError("there is no command for it to run. Give --before.", path="--before-container")
    words = [] if before is None else options.words_of(before, "--before")
    return OneOff(words, before_container, before_timeout)


_BEFORE = combined(
    "before",
    _before,
    option(
        "--before",
        "COMMAND",
        "Run this on the new revision first, and deploy only if it succeeds. It is split into words as a shell "
        "would, but no shell runs it.",
    ),
    option("--before-container", "NAME", "Default: the pipeline's, or the one with a port."),
    options.seconds("--before-timeout", "Then it is stopped.", OneOff.timeout),
)


@verb("deploy", has_summary=True)
@options.cluster
@options.choice
@option("--tag", "TAG", "For each container that the pipeline owns, in its own repository.")
@options.images
@option("--env", "CONTAINER:NAME=VALUE", "Set a variable. Repeatable.", multiple=True)
@option("--unset-env", "CONTAINER:NAME", "Remove a variable. Repeatable.", multiple=True)
@options.note
@_BEFORE
@releasing.sequence
@releasing.proof
@options.rollout
@options.dry_run
def command(
    run: Invocation,
    cluster: str,
    choice: Choice,
    tag: str | None,
    images: dict[str, str],
    env: Sequence[str],
    unset_env: Sequence[str],
    note: str,
    before: OneOff,
    sequence: int | None,
    proof: releasing.Proof,
    rollout: RolloutOptions,
    dry_run: bool,
) -> None:
    """Deploy images or variables on top of what runs, and verify the result. A failure is rolled back."""
    changes = Changes(images, _variables(env, unset_env), note, tag, sequence)
    if not changes.images and not changes.variables and tag is None:
        raise InputError("there is nothing to deploy. Give --tag, --image, --env or --unset-env.")
    if tag is not None and not is_tag(tag):
        raise InputError(f"{shown(tag)} is not a tag. For a whole reference, use --image.", path="--tag")
    rollout, context = proof.added_to(rollout), run.context
    lives = run.choose(cluster, choice, templates=True)
    members = share_out(context, lives, changes)
    goals = deploy_goals(context, members, before=before if before.command else None, is_proven=bool(proof))
    if not before.command and before.timeout != OneOff.timeout:
        context.say("--before-timeout is only for --before. A declared migration has its own `timeout`.")
    has_migration = any(one.when == "release" for goal in goals for one in goal.migrations)
    if choice.application is None and (tag or images) and not has_migration:
        for name in sorted({live.service.application or "" for live in lives} - {""}):
            context.say(
                f"This is part of application {name}. If another member declares a migration, it runs only "
                f"with --application {name}."
            )
    releasing.release(run, choice, goals, rollout, is_dry_run=dry_run, proof=proof)


def _variables(assignments: Sequence[str], removals: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """No message repeats the argument: any part of a malformed one may be a value."""
    variables: dict[str, dict[str, str | None]] = {}
    forms = (("--env", "CONTAINER:NAME=VALUE", assignments), ("--unset-env", "CONTAINER:NAME", removals))
    for given, form, texts in forms:
        for position, text in enumerate(texts, 1):
            target, equals, rest = text.partition("=")
            container, _, name = target.partition(":")
            if not container or name.split() != [name] or bool(equals) != ("=" in form):
                raise InputError(f"its use number {position} is not of the form {form}.", path=given)
            value = rest if equals else None
            if variables.setdefault(container, {}).setdefault(name, value) != value:
                raise InputError(f"{shown(target)} is given twice, differently. Give it once.", path=given)
    return variables
