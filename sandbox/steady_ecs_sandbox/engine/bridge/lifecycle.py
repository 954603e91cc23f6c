"""Pulumi's operations on a resource, carried out with Terraform's."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from steady_ecs_sandbox.engine.bridge import changes, ignoring
from steady_ecs_sandbox.engine.bridge.catalog import Type
from steady_ecs_sandbox.engine.bridge.errors import BridgeError, InputError, PartialError
from steady_ecs_sandbox.engine.bridge.shapes import Shape
from steady_ecs_sandbox.engine.bridge.terraform import Terraform, checked, errors, pack, steps, unpack
from steady_ecs_sandbox.engine.bridge.values import pulumi_path, to_pulumi, to_terraform, unmapped

Properties = dict[str, Any]

_PRIVATE = "__meta"
"""The output that carries the provider's private state."""

# Where Terraform's plugin SDK keeps a resource's timeouts in its private state, in nanoseconds.
_TIMEOUTS = "e2bfb730-ecaa-11e6-8f88-34363bc7c4c0"
# Where it keeps inputs as they were written, from plan to apply. They may be secrets, in plain text.
_RAW_INPUTS = "_new_extra_shim"


@dataclass(frozen=True)
class State:
    """A resource as Terraform holds it. `values` is None if it does not exist."""

    values: Any = None
    private: bytes = b""


@dataclass(frozen=True)
class Plan:
    prior: State
    planned: State
    config: Any
    requires_replace: list[list[str | int]]


def refusals(shape: Shape, inputs: Properties) -> list[InputError]:
    reason = "terraform-provider-aws, as pinned in the sandbox, has no such input"
    return [InputError(path, reason) for path in unmapped(shape, inputs)]


@dataclass(frozen=True)
class Lifecycle:
    """The operations on one type of resource or data source."""

    terraform: Terraform
    type: Type

    def validate(self, inputs: Properties, method: str = "ValidateResourceTypeConfig") -> list[InputError]:
        if refused := refusals(self.type.shape, inputs):
            return refused
        try:
            response = self._call(method, config=pack(self._config(inputs)))
        except InputError as error:
            return [error]
        return [InputError(pulumi_path(self.type.shape, path), text) for path, text in errors(response)]

    def invoke(self, arguments: Properties) -> Properties:
        response = checked(self._call("ReadDataSource", config=pack(self._config(arguments))))
        return self.outputs(State(unpack(response.state)))

    def state(self, id: str, outputs: Properties) -> State:
        values = to_terraform(self.type.shape, {"id": id, **outputs}, config=False)
        return State(values, outputs.get(_PRIVATE, "").encode())

    def outputs(self, state: State) -> Properties:
        outputs: Properties = to_pulumi(self.type.shape, state.values)
        private = json.loads(state.private or b"null") or {}
        private.pop(_RAW_INPUTS, None)
        return outputs | ({_PRIVATE: json.dumps(private, separators=(",", ":"))} if private else {})

    def plan(self, prior: State, inputs: Properties, ignored: Collection[str] = ()) -> Plan:
        shape = self.type.shape
        if ignored and not self.type.uses_plugin_sdk:
            inputs = ignoring.in_inputs(self.outputs(prior), inputs, ignored)
        config = self._config(inputs)
        proposed = State(changes.propose(shape, prior.values, config), prior.private)
        response = checked(self._change("PlanResourceChange", prior, proposed, config))
        values = unpack(response.state)
        if ignored and self.type.uses_plugin_sdk:
            values = ignoring.in_plan(shape, prior.values, values, ignored)
        replacing = [steps(path) for path in response.requires_replace]
        return Plan(prior, State(values, response.private), config, replacing)

    def diff(self, plan: Plan) -> dict[str, dict[str, str]]:
        return changes.detailed_diff(
            self.type.shape, plan.prior.values, plan.planned.values, plan.config, plan.requires_replace
        )

    def apply(self, plan: Plan, timeout: float) -> State:
        operation = "create" if plan.prior.values is None else "update"
        planned = State(plan.planned.values, _with_timeout(plan.planned.private, operation, timeout))
        response = self._change("ApplyResourceChange", plan.prior, planned, plan.config)
        result = State(unpack(response.state), response.private)
        try:
            checked(response)
        except BridgeError as error:
            if result.values is None:
                raise
            raise PartialError(str(error), identifier(result), self.outputs(result)) from error
        if result.values is None:
            raise BridgeError(f"{self.type.name} did not exist after its {operation}.")
        return result

    def delete(self, prior: State, timeout: float) -> None:
        gone = State(None, _with_timeout(prior.private, "delete", timeout))
        checked(self._change("ApplyResourceChange", prior, gone, None))

    def refresh(self, prior: State) -> State:
        response = checked(self._call("ReadResource", state=pack(prior.values), private=prior.private))
        return State(unpack(response.state), response.private)

    def import_(self, id: str) -> State:
        for found in checked(self._call("ImportResourceState", id=id)).resources:
            if found.type_name == self.type.name:
                return self.refresh(State(unpack(found.state), found.private))
        return State()

    def _config(self, inputs: Properties) -> Any:
        return to_terraform(self.type.shape, inputs, config=True)

    def _change(self, method: str, prior: State, new: State, config: Any) -> Any:
        values = {"prior": pack(prior.values), "state": pack(new.values), "config": pack(config)}
        return self._call(method, private=new.private, **values)

    def _call(self, method: str, **fields: Any) -> Any:
        return self.terraform.call(method, type_name=self.type.name, **fields)


def identifier(state: State) -> str:
    """Pulumi needs an id, which newer Terraform resources do not have."""
    candidates = (state.values.get(name) for name in ("id", "arn", "name"))
    return next((value for value in candidates if value and isinstance(value, str)), "missing ID")


def _with_timeout(private: bytes, operation: str, seconds: float) -> bytes:
    stored = json.loads(private or b"null") or {}
    if not seconds or _TIMEOUTS not in stored:
        return private
    stored[_TIMEOUTS][operation] = int(seconds * 1e9)
    return json.dumps(stored).encode()
