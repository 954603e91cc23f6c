"""Reads what a service runs before anything can replace it, and remembers that in Pulumi state."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pulumi import UNKNOWN

from steady_ecs.errors import AccessDeniedError, InputError, RefusedError
from steady_ecs.model.identity import Arn, name_in, principal_of, short_name
from steady_ecs.model.owner import described
from steady_ecs.model.ownership import ImageMode
from steady_ecs.model.service import alternate_group
from steady_ecs.providers import application, capacity_change, log_group, renames, run
from steady_ecs.providers.downtime import announce_downtime, of_move, refuse_unless_accepted
from steady_ecs.providers.handover import with_history
from steady_ecs.providers.host import Provider, is_known
from steady_ecs.providers.inputs import LastRunInputs
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.up.last_run import DeclaredService, Destination, LastRun, LastRunRecord, read_last_run
from steady_ecs.up.move import Slot, next_slot
from steady_ecs.up.ownership import Claimant, check_log_group_is_free
from steady_ecs.up.pins import Pin, refuse_exchanged_names


class LastRunProvider(Provider):
    """Pulumi saves a resource's inputs even when nothing differs, so a kill during a replacement loses nothing."""

    state_id = "last-run"
    tracked = (capacity_change.KEY, "slot", "as_before", log_group.KEEPS)
    not_stored = LastRunInputs.NOT_STORED

    def after_refusal(self, news: dict[str, Any]) -> str:
        return application.call_off(news)

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        derived = (
            {"memory": _read(olds, news)} | capacity_change.derive(olds, news) | log_group.derive(olds, news)
        )
        service = run.service_run(news)
        _check_new_targets(service, olds.get("targets", {}), news.get("targets", {}))
        if olds:  # After an alias, the engine asks about the Rollout under its old owner.
            run.services[olds["owner"]] = service
        optional = {"slot": _slot(olds.get("slot"), service), "as_before": _as_before(olds, news)}
        return derived | {key: value for key, value in optional.items() if value}


def _read(olds: dict[str, Any], news: dict[str, Any]) -> Any:
    """Reads the service and enters it in `run.services`. Returns the record to store, which a preview does not know."""
    earlier, inputs = _earlier_record(olds), LastRunInputs.parse(news)
    declaration = _declaration(news, inputs)
    where = _where_to_read(inputs, earlier)
    connection = news if is_known(inputs.connection) else olds
    if where is None or not connection:
        run.services[inputs.owner] = run.ServiceRun(
            inputs.owner, LastRun(LastRunRecord("", "", "")), declaration
        )
        return ""
    context = run.context_of(connection)
    cluster, name, family = where
    _check_cluster(cluster, context.aws.account, context.aws.region)
    if earlier and olds["account"] != context.aws.account:
        raise AccessDeniedError(
            f"This stack's service {earlier.place} is in account {olds['account']}, but "
            f"the credentials are for account {context.aws.account}. Use that account's credentials. To "
            "move it there, declare it as a new Service."
        )
    _check_caller(inputs.caller, context)
    here = LastRunRecord(short_name(cluster), name, family)
    claimant = _claimant(olds, inputs, earlier)
    slot: Slot | None = olds.get("slot")
    declared = DeclaredService(
        here,
        claimant,
        count=inputs.desired_count,
        starts_first=declaration.starts_first,
        is_imported=bool(inputs.is_imported),
        was_starting=bool(slot and slot["starts_first"] and slot["place"] == declaration.place),
    )

    def read() -> LastRun:
        last_run = read_last_run(context.ecs, declared, earlier, stores=not inputs.preview)
        if inputs.log_group and claimant.is_new and not claimant.takes_over:
            check_log_group_is_free(context.aws, inputs.log_group)
        _check_alternates(last_run, inputs)
        return last_run

    reading = run.read_ahead().start(context, read, inputs.followed or ()) if inputs.preview else read()
    service = run.services[inputs.owner] = run.ServiceRun(inputs.owner, reading, declaration)
    if inputs.preview:
        return UNKNOWN
    _refuse_before_any_change(service, news, inputs)
    launch_types = {(side.get("capacity") or {}).get("launch_type") for side in (olds, news)}
    if old := service.last_run.predecessor or (service.last_run.live if len(launch_types) > 1 else None):
        service.reading = _with_history(context, service.last_run, old, here)
    return service.last_run.record.to_text()


def _where_to_read(inputs: LastRunInputs, earlier: LastRunRecord | None) -> tuple[str, str, str] | None:
    """The cluster, service and family. In a preview of a new cluster, what counts is what the old service runs."""
    if is_known(inputs.cluster, inputs.service_name, inputs.family):
        return inputs.cluster, inputs.service_name, inputs.family
    return (earlier.cluster, earlier.service, earlier.family) if earlier else None


def _claimant(olds: dict[str, Any], inputs: LastRunInputs, earlier: LastRunRecord | None) -> Claimant:
    moves_in = inputs.takes_over and not olds
    imports = inputs.is_imported and not olds.get("is_imported")
    earlier_owners = olds.get("owner_tag", ""), earlier.owner if earlier else ""
    return Claimant(inputs.owner_tag, earlier_owners, is_new=not olds, takes_over=bool(moves_in or imports))


def _refuse_before_any_change(service: run.ServiceRun, news: dict[str, Any], inputs: LastRunInputs) -> None:
    """Replacement makes these checks too, but in an update its turn comes after other resources have changed."""
    if (leaving := service.leaving) and not service.declared.starts_first:
        refuse_unless_accepted(service, leaving.service, of_move(service, leaving.service))
    if inputs.images:
        asked = {
            name: Pin(cast("ImageMode", mode), image, image) for name, (mode, image) in inputs.images.items()
        }
        renames.check(news, asked)
        refuse_exchanged_names(asked, service.last_run.released)


def _declaration(news: dict[str, Any], inputs: LastRunInputs) -> run.Declaration:
    declaration = run.Declaration(
        place=run.place_of(news),
        area=run.area_of(news),
        application=inputs.application if is_known(inputs.application) else None,
        starts_first=bool(inputs.starts_first),
        stops_first=bool(inputs.stops_first),
        owner_tag=inputs.owner_tag,
        containers=inputs.containers or (),
        is_protected=bool(inputs.is_protected),
        connection=inputs.connection,
    )
    other = run.service_at(declaration.area, declaration.place) if declaration.area else None
    if other and other.owner != inputs.owner:
        raise RefusedError(
            f"{declaration.place} is also declared by {described(other.declared.owner_tag)}, and a service has one "
            "owner. Give one of them another service_name."
        )
    return declaration


def _check_caller(caller: str | None, context: Context) -> None:
    """`caller` is the ARN as which an explicit AWS provider calls AWS."""
    if caller and is_known(caller) and principal_of(caller) != principal_of(context.aws.caller_arn):
        raise AccessDeniedError(
            f"The AWS provider calls AWS as {caller}, but steady-ecs's own calls would be made as "
            f"{context.aws.caller_arn}. They cannot follow the option env_var_mappings: give the provider its "
            "credentials, profile or role as arguments instead."
        )


def _check_new_targets(service: run.ServiceRun, before: Mapping[str, str], now: Mapping[str, str]) -> None:
    changed = [
        name
        for name in sorted(before.keys() & now.keys())
        if is_known(now[name]) and now[name] != before[name]
    ]
    old = (service.last_run.predecessor or service.last_run.live) if changed else None
    if old is None:
        return
    for name in changed:
        announce_downtime(
            service,
            old.service,
            f"{old.service.id}: routes.{name} gets a new target group, listener or load balancer, with downtime "
            "until that has healthy tasks. To avoid that, move its clients to a second route or service.",
        )


def _earlier_record(olds: dict[str, Any]) -> LastRunRecord | None:
    if not olds.get("memory"):
        return None
    record = LastRunRecord.from_text(olds["memory"])
    last = Destination(short_name(olds["cluster"]), olds["service_name"], olds["family"], starts_first=False)
    # A record of version 1 does not say where its update moved the service.
    return (
        record if record.destinations or last.place == record.place else replace(record, destinations=(last,))
    )


def _with_history(context: Context, last_run: LastRun, old: Live, here: LastRunRecord) -> LastRun:
    if not (old.release and last_run.earlier_release):
        return last_run
    successor = replace(old.service.id, cluster=here.cluster, name=here.service)
    release = with_history(context, old, last_run.earlier_release, successor)
    return replace(
        last_run, record=replace(last_run.record, history=release.record.history), earlier_release=release
    )


def _slot(old: Slot | None, service: run.ServiceRun) -> Slot | None:
    place, starts_first = service.declared.place, service.declared.starts_first
    if not (old or starts_first):
        return None  # Returning here saves a preview from waiting for its background read.
    last_run, leaving = service.last_run, service.leaving
    if not (place or leaving):
        return old
    return next_slot(
        old,
        place or "new",
        starts_first=starts_first,
        leaving=str(leaving.service.id) if leaving else None,
        needs_new=not (place and last_run.live) or last_run.live.service in last_run.unused,
        returns=bool(place) and last_run.is_returning,
    )


def _as_before(olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
    """What the Service must remember of earlier updates.

    That is its former name and its cluster's former spelling, where a change would needlessly replace a resource,
    and the fields that the code has dropped, which must be reset.
    """
    if not olds:
        return {}
    before = {"name": name_in(olds["owner"]), "cluster": olds["cluster"]}
    before |= olds.get("as_before", {})
    kept: dict[str, Any] = {}
    if news.get("named_after", before["name"]) != before["name"]:
        kept["name"] = before["name"]
    cluster = news["cluster"]
    is_respelt = (
        is_known(cluster)
        and cluster != before["cluster"]
        and short_name(cluster) == short_name(before["cluster"])
    )
    if is_respelt and not news.get("is_imported"):  # One is a name and the other an ARN.
        kept["cluster"] = before["cluster"]
    # State from 0.2.0 also lists the strategy, which the Rollout resets.
    lingering = {*olds.get("lingering", ())} - {"deployment_configuration"}
    if dropped := {*before.get("dropped", ()), *lingering} - {*news.get("lingering", ())}:
        kept["dropped"] = sorted(dropped)
    return kept


def _check_alternates(last_run: LastRun, inputs: LastRunInputs) -> None:
    balancers = last_run.live.service.described.get("loadBalancers", []) if last_run.live else []
    most = inputs.most_alternates
    if most is not None and sum(1 for balancer in balancers if alternate_group(balancer)) > most:
        raise InputError(
            f"{inputs.service_name} may be serving from a route's alternate target group, so "
            'dropping that would be an outage. To go back to rolling deployments, write {"type": "rolling"}, and '
            'set "alternate_target_group": True on each route.',
            path="strategy",
        )


def _check_cluster(cluster: str, account: str, region: str) -> None:
    arn = Arn.parse(cluster)
    if arn and (arn.account, arn.region) != (account, region):
        raise InputError(
            f"{cluster} is in account {arn.account} and {arn.region}, but the credentials are for account "
            f"{account} and {region}. Use that account's credentials and region.",
            path="cluster",
        )
