"""Pulumi's provider protocol, for one provider in one run of the engine."""

import threading
import traceback
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import plugin_pb2, status_pb2
from pulumi.runtime.proto import provider_pb2 as pb

from steady_ecs_sandbox.engine.bridge import catalog, inputs, reading
from steady_ecs_sandbox.engine.bridge.configuration import provider_config
from steady_ecs_sandbox.engine.bridge.errors import BridgeError, InputError, PartialError
from steady_ecs_sandbox.engine.bridge.lifecycle import Lifecycle, Plan, State, identifier
from steady_ecs_sandbox.engine.bridge.pool import Pool
from steady_ecs_sandbox.engine.bridge.shapes import Shape
from steady_ecs_sandbox.engine.bridge.tags import with_all_tags
from steady_ecs_sandbox.engine.bridge.terraform import Terraform
from steady_ecs_sandbox.engine.bridge.values import DEFAULTS
from steady_ecs_sandbox.engine.bridge.wire import decode, encode

_VERSION = metadata.version("pulumi-aws")


class Servicer:
    def __init__(self, pool: Pool, environment: Mapping[str, str]) -> None:
        self._pool = pool
        self._environment = environment
        self._terraform: Terraform | None = None
        self._config: dict[str, Any] = {}
        self._lock = threading.Lock()

    def handler(self) -> grpc.GenericRpcHandler:
        """The methods served. The engine has a fallback for each of the others."""
        methods: dict[str, tuple[Callable[[Any], Any], Any]] = {
            "GetPluginInfo": (lambda _: plugin_pb2.PluginInfo(version=_VERSION), Empty),
            "Configure": (self.configure, pb.ConfigureRequest),
            "Invoke": (self.invoke, pb.InvokeRequest),
            "Check": (self.check, pb.CheckRequest),
            "Diff": (self.diff, pb.DiffRequest),
            "Create": (self.create, pb.CreateRequest),
            "Read": (self.read, pb.ReadRequest),
            "Update": (self.update, pb.UpdateRequest),
            "Delete": (self.delete, pb.DeleteRequest),
            "Cancel": (self.cancel, Empty),
        }
        handlers = {name: _handler(*method) for name, method in methods.items()}
        return grpc.method_handlers_generic_handler("pulumirpc.ResourceProvider", handlers)

    def close(self) -> None:
        with self._lock:
            if self._terraform:
                self._pool.release(self._terraform)
                self._terraform = None

    def configure(self, request: pb.ConfigureRequest) -> pb.ConfigureResponse:
        self.close()
        with self._lock:
            self._config = provider_config(decode(request.args))
            self._terraform = self._pool.acquire(self._config, self._environment)
        return pb.ConfigureResponse(supportsPreview=True)

    def cancel(self, _: Empty) -> Empty:
        if terraform := self._terraform:
            terraform.interrupt()
        return Empty()

    def invoke(self, request: pb.InvokeRequest) -> pb.InvokeResponse:
        source, arguments = self._lifecycle(catalog.data_source(request.tok)), decode(request.args)
        if problems := source.validate(arguments, "ValidateDataSourceConfig"):
            return pb.InvokeResponse(failures=_failures(problems))
        response = pb.InvokeResponse()
        # Without secrets, which a plain invoke cannot return.
        getattr(response, "return").CopyFrom(encode(source.invoke(arguments), Shape("object")))
        return response

    def check(self, request: pb.CheckRequest) -> pb.CheckResponse:
        resource, name = self._resource(request.urn), request.urn.split("::", 3)[3]
        olds, news = decode(request.olds), decode(request.news)
        try:
            news = inputs.with_defaults(resource.type, name, olds, news, request.randomSeed)
        except InputError as error:
            return pb.CheckResponse(failures=_failures([error]))
        news = with_all_tags(resource.type, news, self._config)
        failures = _failures(resource.validate(news))
        return pb.CheckResponse(inputs=encode(news, resource.type.shape), failures=failures)

    def diff(self, request: pb.DiffRequest) -> pb.DiffResponse:
        resource, news = self._resource(request.urn), decode(request.news)
        changed = resource.diff(_planned_change(resource, request))
        replaces = _replacing(changed)
        return pb.DiffResponse(
            changes=pb.DiffResponse.DIFF_SOME if changed else pb.DiffResponse.DIFF_NONE,
            diffs=list(changed),
            replaces=replaces,
            deleteBeforeReplace=bool(replaces) and inputs.deletes_before_replacing(resource.type, news),
            hasDetailedDiff=True,
            detailedDiff={
                path: pb.PropertyDiff(kind=getattr(pb.PropertyDiff, kind))
                for paths in changed.values()
                for path, kind in paths.items()
            },
        )

    def create(self, request: pb.CreateRequest) -> pb.CreateResponse:
        resource = self._resource(request.urn)
        plan = resource.plan(State(), decode(request.properties))
        state = plan.planned if request.preview else resource.apply(plan, request.timeout)
        properties = encode(resource.outputs(state), resource.type.shape)
        return pb.CreateResponse(id="" if request.preview else identifier(state), properties=properties)

    def update(self, request: pb.UpdateRequest) -> pb.UpdateResponse:
        resource = self._resource(request.urn)
        plan = _planned_change(resource, request)
        if resource.type.uses_plugin_sdk and (replaces := _replacing(resource.diff(plan))):
            raise BridgeError(f"An update cannot change {', '.join(replaces)}: that needs a replacement.")
        state = plan.planned if request.preview else resource.apply(plan, request.timeout)
        return pb.UpdateResponse(properties=encode(resource.outputs(state), resource.type.shape))

    def read(self, request: pb.ReadRequest) -> pb.ReadResponse:
        resource, olds = self._resource(request.urn), decode(request.properties)
        state = resource.refresh(resource.state(request.id, olds)) if olds else resource.import_(request.id)
        if state.values is None:
            return pb.ReadResponse()
        shape, outputs = resource.type.shape, resource.outputs(state)
        if old_inputs := decode(request.inputs):
            news = reading.refreshed(shape, old_inputs, outputs)
        else:
            news = reading.imported(shape, outputs) | {DEFAULTS: []}
        id = state.values.get("id") or request.id
        return pb.ReadResponse(id=id, properties=encode(outputs, shape), inputs=encode(news, shape))

    def delete(self, request: pb.DeleteRequest) -> Empty:
        resource = self._resource(request.urn)
        resource.delete(resource.state(request.id, decode(request.properties)), request.timeout)
        return Empty()

    def _resource(self, urn: str) -> Lifecycle:
        return self._lifecycle(_type_of(urn))

    def _lifecycle(self, kind: catalog.Type) -> Lifecycle:
        if not self._terraform:
            raise BridgeError("The AWS provider is not configured.")
        return Lifecycle(self._terraform, kind)


def _planned_change(resource: Lifecycle, request: pb.DiffRequest | pb.UpdateRequest) -> Plan:
    prior = resource.state(request.id, decode(request.olds))
    return resource.plan(prior, decode(request.news), request.ignoreChanges)


def _replacing(changed: dict[str, dict[str, str]]) -> list[str]:
    return [name for name, paths in changed.items() if any("REPLACE" in kind for kind in paths.values())]


def _type_of(urn: str) -> catalog.Type:
    return catalog.resource(urn.split("::")[2].rpartition("$")[2])


def _failures(problems: list[InputError]) -> list[pb.CheckFailure]:
    # The path is in the reason. Given as the property, the engine would print its value too.
    return [pb.CheckFailure(reason=str(problem)) for problem in problems]


def _handler(method: Callable[[Any], Any], request_type: Any) -> Any:
    def handle(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(request)
        except PartialError as error:
            context.set_trailing_metadata((("grpc-status-details-bin", _partial_status(error, request)),))
            context.abort(grpc.StatusCode.UNKNOWN, error.reason)
        except BridgeError as error:
            context.abort(grpc.StatusCode.UNKNOWN, str(error))
        except Exception:
            context.abort(grpc.StatusCode.UNKNOWN, f"The sandbox's bridge failed:\n{traceback.format_exc()}")

    return grpc.unary_unary_rpc_method_handler(
        handle, request_type.FromString, lambda response: response.SerializeToString()
    )


def _partial_status(error: PartialError, request: pb.CreateRequest | pb.UpdateRequest) -> bytes:
    properties = encode(error.outputs, _type_of(request.urn).shape)
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=error.reason)
    status.details.add().Pack(
        pb.ErrorResourceInitFailed(id=error.id, properties=properties, reasons=[error.reason])
    )
    return status.SerializeToString()
