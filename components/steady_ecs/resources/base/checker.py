"""Checks arguments against their TypedDict: plain values at once, outputs as soon as they are known."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pulumi import Input, Output

from steady_ecs.aws.shapes import squashed
from steady_ecs.errors import InputError
from steady_ecs.pulumi_sdk import Resolved, is_arguments_object, output_of, texts_of_an_output
from steady_ecs.resources.base import hints, value_hints
from steady_ecs.resources.base.mistakes import Mistakes, further_mistakes
from steady_ecs.resources.base.mocks import argument_or_stand_in
from steady_ecs.resources.base.outputs import applied_with_secrets, gathered, is_deferred, is_pending
from steady_ecs.resources.base.provider_fields import check_arguments, unknown_argument
from steady_ecs.resources.base.secret_errors import unquoted
from steady_ecs.text import shown

T = TypeVar("T")

MAX_DEPTH = 32
MUST_BE_PLAIN = "must be a plain value, not an Output: it decides which resources exist."
_SECRET_TAG = (
    "is a Pulumi secret, which the AWS provider would store as plain text in `tagsAll`. Leave "
    "it out, or wrap it in pulumi.Output.unsecret if it need not be secret."
)
_OUTPUT_AS_TEXT = (
    "holds an Output that was turned into text, as by an f-string or str(), so its value is missing. Build the "
    'text with pulumi.Output.format("https://{0}", host) or pulumi.Output.concat("https://", host).'
)
_DESCRIPTIONS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false"}


@dataclass
class _Reading:
    """One pass over the arguments, or over an Output's value."""

    arguments: Mapping[str, Any]
    hide: bool
    errors: list[InputError] = field(default_factory=list)
    faulty: list[str] = field(default_factory=list)
    """The paths whose values are missing from the checked copy."""

    def refuse(self, problem: str, path: str) -> None:
        self.errors.append(InputError(problem, path=path))
        self.faulty.append(path)


class Checker:
    """Names the component in each error, and raises it as a RunError, which Pulumi prints without a traceback."""

    def __init__(self, kind: str, resource_name: str) -> None:
        self._subject = f"{kind} {shown(resource_name)}"
        self._has_refused = False

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise Mistakes(self._subject, [error]) from None

    def arguments(
        self,
        schema: type[T],
        given: Mapping[str, Any],
        *,
        hide: bool = False,
        rules: Callable[[T], object] | None = None,
    ) -> T:
        """A checked copy of `given`, without Nones. Outputs are checked later. With `hide`, errors quote no value.

        `rules` checks what a task's types cannot say, and raises an InputError for a mistake. It must register
        nothing, because it runs again after each mistake.
        """
        with self.reporting():
            reading = _Reading(_as_data(given, ""), hide)
        checked = self._check(reading.arguments, schema, "", reading)
        if rules:
            reading.errors += further_mistakes(checked, reading.faulty, rules)
        if reading.errors:
            self._has_refused = True
            raise Mistakes(self._subject, reading.errors)
        return typing.cast("T", checked)

    def when_known(self, function: Callable[..., T], *values: Any) -> Input[T]:
        """Calls `function` on `values`, once the Outputs among them or inside them have resolved.

        If there is no Output, it is called at once, so that errors come early. An error quotes no Pulumi secret.
        """

        def call(secrets: Sequence[Any], *resolved: Any) -> Any:
            if self._has_refused:  # A late error would take the place of the whole list.
                return output_of(_unknown())
            with self.reporting(), unquoted(secrets) if secrets else nullcontext():
                return function(*resolved)

        result = applied_with_secrets(call, *values) if is_pending(values) else call((), *values)
        return typing.cast("Input[T]", result)

    def _check(self, value: Any, hint: Any, path: str, reading: _Reading) -> Any:
        """The checked value, or None after a mistake."""
        options = (
            typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
        )
        settled = [option for option in options if typing.get_origin(option) not in (Output, Awaitable)]
        if Any in options:
            return value
        if is_deferred(value) and len(settled) == len(options):
            reading.refuse(MUST_BE_PLAIN, path)
            return None
        if is_deferred(value):

            def check_known(known: Any) -> Any:
                later = _Reading(reading.arguments, hide=True)
                checked = self._check(_as_data(argument_or_stand_in(known, settled), path), hint, path, later)
                if later.errors:
                    raise Mistakes(self._subject, later.errors)
                return checked

            return self.when_known(check_known, value)
        if isinstance(value, float) and value.is_integer() and int in settled:
            value = int(value)
        for option in settled:
            if _fits(value, option):
                return self._check_items(value, option, path, reading)
        reading.refuse(_mismatch(value, settled, path, reading), path)
        return None

    def _check_items(self, value: Any, hint: Any, path: str, reading: _Reading) -> Any:
        if typing.is_typeddict(hint):
            types_by_key, required = _fields(hint)
            given = _under_known_keys(value, hint, path, reading)
            for key in sorted(required - given.keys()):
                reading.refuse("is required.", _at(path, key))
            checked = {
                key: self._check(item, types_by_key[key], _at(path, key), reading)
                for key, item in given.items()
            }
            return self._with_plain_tags(checked, path)
        if typing.get_origin(hint) is Mapping:
            for key in value:
                if not isinstance(key, str):
                    reading.refuse(f"the key {shown(key)} must be a string. Put it in quotes.", path)
            item_hint = typing.get_args(hint)[1]
            checked = {
                key: self._check(item, item_hint, _at(path, key), reading) for key, item in value.items()
            }
            return self._with_plain_tags(checked, path) if item_hint is Any else checked
        if typing.get_origin(hint) is Sequence:
            (item_hint,) = typing.get_args(hint)
            return [
                self._check(item, item_hint, f"{path}[{index}]", reading) for index, item in enumerate(value)
            ]
        return value

    def _with_plain_tags(self, arguments: dict[str, Any], path: str) -> dict[str, Any]:
        """Refuses a secret in the `tags` of a component or a pass-through, before any resource can be given it."""
        tags, path = arguments.get("tags"), _at(path, "tags")
        if isinstance(tags, Mapping):
            plain = {key: self.unless_secret(tag, _SECRET_TAG, _at(path, key)) for key, tag in tags.items()}
            return arguments | {"tags": plain}
        if is_deferred(tags):
            return arguments | {"tags": self.unless_secret(tags, _SECRET_TAG, path)}
        return arguments

    def unless_secret(
        self, value: Any, problem: str, path: str, *, allows: Callable[[Any], bool] = lambda _: False
    ) -> Any:
        """`value`, which is refused once it turns out to be a Pulumi secret that `allows` does not accept."""

        async def checked() -> Resolved:
            found = await gathered(value)
            if found.is_secret and not allows(found.value):
                with self.reporting():
                    raise InputError(problem, path=path)
            return found

        return output_of(checked()) if is_deferred(value) else value


async def _unknown() -> Resolved:
    return Resolved(None, is_known=False)


def _under_known_keys(value: Mapping[Any, Any], schema: type, path: str, reading: _Reading) -> dict[str, Any]:
    """Refuses each unknown key. If the one that was meant is clear, the value goes on to be checked as that one's."""
    known = _fields(schema)[0]
    given = {key: item for key, item in value.items() if item is not None and key in known}
    for key, item in value.items():
        if item is not None and key not in known:
            hint = hints.for_key(schema, str(key), None if reading.hide else item, reading.arguments)
            reading.errors.append(InputError(f"unknown key {shown(key)}. {hint.advice}", path=path))
            if hint.meant and hint.meant not in given:
                given[hint.meant] = item
            else:
                reading.faulty.append(_at(path, key))
    return given


def passed_through(
    given: Mapping[str, Any],
    target: type,
    ours: Mapping[str, str],
    path: str,
    unchecked: Collection[str] = (),
) -> dict[str, Any]:
    """Checks a pass-through's keys against `target`, an argument class of pulumi-aws, and drops its Nones.

    `ours` holds the keys that are refused, each with what to do instead. Keys nested in `unchecked` are not checked.
    """
    known = inspect.signature(target).parameters.keys()
    for key in given:
        if key not in known:
            meant = next((name for name in known if squashed(name) == squashed(key)), None)
            if meant is None:
                raise unknown_argument(key, known - ours.keys(), path)
            raise InputError(ours.get(meant, f"is spelt {meant!r} here."), path=_at(path, key))
        if key in ours:
            raise InputError(ours[key], path=_at(path, key))
    check_arguments({key: value for key, value in given.items() if key not in unchecked}, target, path)
    return {key: value for key, value in given.items() if value is not None}


def check_holds_no_output(text: str, path: str) -> None:
    for mark in texts_of_an_output():
        if mark in text:
            raise InputError(_OUTPUT_AS_TEXT, path=path)


def _as_data(value: Any, path: str, depth: int = 0) -> Any:
    """Turns pulumi-aws's argument classes into dictionaries, and awaitables into outputs.

    It sees every text, even in a pass-through, so it also refuses one that was made from an Output.
    """
    if isinstance(value, str):
        check_holds_no_output(value, path)
        return value
    if depth > MAX_DEPTH:
        raise InputError(f"is nested more than {MAX_DEPTH} levels deep.", path=path[:200])
    if isinstance(value, Output):
        return value
    if inspect.isawaitable(value):
        return Output.from_input(value)
    if is_arguments_object(value):
        value = vars(value)
    if isinstance(value, Mapping):
        check_holds_no_output(" ".join(key for key in value if isinstance(key, str)), path)
        return {key: _as_data(item, _at(path, key), depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    return value


@functools.cache
def _fields(schema: type) -> tuple[dict[str, Any], frozenset[str]]:
    marked = typing.get_type_hints(schema, localns={"Output": Output, "T": T}, include_extras=True)
    required = frozenset(key for key, hint in marked.items() if typing.get_origin(hint) is typing.Required)
    types_by_key = {
        key: typing.get_args(hint)[0] if key in required else hint for key, hint in marked.items()
    }
    return types_by_key, required


def _fits(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint)
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in typing.get_args(hint))
    if origin is Mapping or typing.is_typeddict(hint):
        return isinstance(value, Mapping)
    if origin is Sequence:
        return isinstance(value, list)
    if isinstance(value, bool):
        return hint is bool
    return isinstance(value, (int, float) if hint is float else hint)


def _mismatch(value: Any, options: Sequence[Any], path: str, reading: _Reading) -> str:
    choices = [
        choice
        for option in options
        if typing.get_origin(option) is Literal
        for choice in typing.get_args(option)
    ]
    kinds = [_description(option) for option in options if typing.get_origin(option) is not Literal]
    # An output's value, or anything inside a collection, may be a secret.
    found = (
        f"a value of type {type(value).__name__}"
        if reading.hide or isinstance(value, Mapping | list)
        else shown(value)
    )
    fix, containers = "", reading.arguments.get("containers")
    names = list(containers) if isinstance(containers, Mapping) else []
    if advice := value_hints.advice(path, None if reading.hide else value, names):
        fix = f" {advice}"
    elif str in options and isinstance(value, int | float):
        fix = " Put it in quotes, so that it is not read as a number or a boolean."
    elif int in options and isinstance(value, str) and value.strip().isdigit():
        fix = " Leave out the quotes."
    elif isinstance(value, str) and any(typing.get_origin(option) is Sequence for option in options):
        fix = " Write it as a list, even if it has one item."
    return f"expected {' or '.join(dict.fromkeys([*kinds, *map(repr, choices)]))}, not {found}.{fix}"


def _description(hint: Any) -> str:
    if typing.get_origin(hint) is Mapping or typing.is_typeddict(hint):
        return "a dictionary"
    return "a list" if typing.get_origin(hint) is Sequence else _DESCRIPTIONS.get(hint, f"a {hint.__name__}")


def _at(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
