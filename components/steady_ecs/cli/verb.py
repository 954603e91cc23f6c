"""Declares a verb: its options, and the `Invocation` that its function gets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from steady_ecs.cli.invocation import invocation

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]


class _Single(click.Option):
    """An option with one value. Click would silently keep the last of several."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> Any:
        given = opts.get(self.name or "")
        if not isinstance(given, list):
            return super().consume_value(ctx, opts)
        if ctx.resilient_parsing:  # A shell is completing.
            return super().consume_value(ctx, {self.name or "": given[-1]})
        flags = [
            one for param in ctx.command.params if getattr(param, "is_flag", False) for one in param.opts
        ]
        if given[0] in flags:  # An unquoted variable was empty, so this option has swallowed the next.
            raise click.UsageError(f"{self.opts[0]} has no value before {given[0]}. Give one, in quotes.")
        if len(set(given)) > 1:  # No value is shown, because it may be a secret.
            raise click.UsageError(
                f"{self.opts[0]} is given more than once, and takes one value here. Give it once."
            )
        return super().consume_value(ctx, {self.name or "": given[0]})


class Number(click.IntRange):
    name = "whole number"


def option(flag: str, metavar: str | None, words: str, name: str = "", **settings: Any) -> Decorator:
    """`name` names the verb's parameter that gets the value. By default, Click derives it from the flag."""
    kind = click.Option if settings.get("multiple") else _Single
    return click.option(flag, *filter(None, [name]), cls=kind, metavar=metavar, help=words, **settings)


def flag(flags: str, words: str, name: str = "") -> Decorator:
    return click.option(*flags.split(), *filter(None, [name]), is_flag=True, help=words)


def combined(name: str, build: Function, *options: Decorator) -> Decorator:
    """Several options that reach the verb as the one parameter `name`. `build` makes it from their values."""

    def decorate(function: Function) -> Function:
        own_params = click.command(name)(_with_options(lambda: None, options)).params

        @functools.wraps(function)
        def with_value(*arguments: Any, **values: Any) -> Any:
            built = build(**{param.name: values.pop(param.name) for param in own_params})
            return function(*arguments, **values, **{name: built})

        return _with_options(with_value, options)

    return decorate


_JSON = flag("--json", "Print one JSON document. Progress goes to stderr.", "as_json")
_REGION = option("--region", "NAME", "Default: AWS_REGION, AWS_DEFAULT_REGION, or the profile's.")
_PROFILE = option("--profile", "NAME", "Default: AWS_PROFILE.")
_SUMMARY = option("--summary", "FILE", "Append the result as Markdown, such as a CI job's summary.")


def verb(
    name: str, *, has_summary: bool = False, has_identity: bool = True
) -> Callable[[Function], click.Command]:
    """The function gets an `Invocation`, then its options by name. An error or a signal in it ends in a message."""

    def decorate(function: Function) -> click.Command:
        @functools.wraps(function)  # Click takes the help and the verb's own options from the function.
        def run(
            as_json: bool,
            summary: str | None = None,
            region: str | None = None,
            profile: str | None = None,
            **values: Any,
        ) -> None:
            # The stray words are not repeated: they are often the rest of a variable's value.
            if click.get_current_context().args:
                raise click.UsageError(
                    "some words belong to no option. Put each value after its option, as in --service web. Quote a "
                    "value with spaces, and repeat an option for each value."
                )
            with invocation(region, profile, as_json) as invoked:
                invoked.summarise(name, summary)
                function(invoked, **values)

        command = click.command(name, context_settings={"allow_extra_args": True})(run)
        # An option that decorates a finished command is listed after the command's own.
        if has_summary:
            _SUMMARY(command)
        if has_identity:
            _REGION(command)
            _PROFILE(command)
        _JSON(command)
        return command

    return decorate


def _with_options(function: Function, options: Sequence[Decorator]) -> Function:
    for one in reversed(options):
        function = one(function)
    return function
