"""Reads what a service runs before anything can replace it, and remembers that in Pulumi state."""

from __future__ import annotations

from typing import Any

from pulumi.dynamic import CheckResult, CreateResult, DiffResult, UpdateResult
from pulumi.output import UNKNOWN

from steady_ecs.errors import AccessDeniedError, InputError
from steady_ecs.model.identity import Arn, short_name
from steady_ecs.model.service import alternate_group
from steady_ecs.providers import capacity_change, run
from steady_ecs.providers.host import Provider, differ, is_known, only
from steady_ecs.providers.inputs import LastRunInputs
from steady_ecs.up.last_run import LastRun, LastRunRecord, read_for_preview, read_last_run


class LastRunProvider(Provider):
    """The engine saves its inputs even when it does not differ, so a kill mid-replacement loses nothing."""

    def check(self, _olds: dict[str, Any], news: dict[str, Any]) -> CheckResult:
        checked = super().check(_olds, news)
        for key in ("preview", "followed"):  # A saved plan must hold the same inputs as its update.
            checked.inputs.pop(key, None)
        return checked

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        return self._remember(olds, news) | capacity_change.derive(olds, news)

    def _remember(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        earlier = LastRunRecord.from_text(olds["memory"]) if olds.get("memory") else None
        inputs = LastRunInputs.parse(news)
        where = inputs.cluster, inputs.service_name, inputs.family
        connection = news if is_known(inputs.connection) else olds
        if not is_known(*where):  # A preview of a new cluster: what counts is what the old service runs.
            where = (earlier.cluster, earlier.service, earlier.family) if earlier else ()  # type: ignore[assignment]
        if not where or not connection:
            run.services[inputs.owner] = run.ServiceRun(LastRun(LastRunRecord("", "", "")))
            return {"memory": ""}
        context = run.context_of(connection)
        cluster, name, family = where
        _check_cluster(cluster, context.aws.account, context.aws.region)
        if earlier and olds["account"] != context.aws.account:
            raise AccessDeniedError(
                f"This stack's service {earlier.cluster}/{earlier.service} is in account {olds['account']}, but "
                f"the credentials are for account {context.aws.account}. Use that account's credentials. To "
                "move it there, declare it as a new Service."
            )
        here = LastRunRecord(short_name(cluster), name, family)
        application = inputs.application if is_known(inputs.application) else None
        if inputs.preview:
            reading = run.read_ahead().start(
                context,
                lambda: _checked(read_for_preview(context.ecs, here, earlier), inputs),
                inputs.followed or (),
            )
            run.services[inputs.owner] = run.ServiceRun(reading, application=application)
            return {"memory": UNKNOWN}
        last_run = _checked(read_last_run(context.ecs, here, earlier, inputs.desired_count), inputs)
        run.services[inputs.owner] = run.ServiceRun(last_run, application=application)
        return {"memory": last_run.record.to_text()}

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        return DiffResult(changes=differ(_olds, _news, capacity_change.KEY))

    def create(self, props: dict[str, Any]) -> CreateResult:
        return CreateResult("last-run", only(props, capacity_change.KEY))

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> UpdateResult:
        return UpdateResult(only(_news, capacity_change.KEY))


def _checked(last_run: LastRun, inputs: LastRunInputs) -> LastRun:
    balancers = last_run.live.service.described.get("loadBalancers", []) if last_run.live else []
    most = inputs.most_alternates
    if most is not None and sum(1 for balancer in balancers if alternate_group(balancer)) > most:
        raise InputError(
            f"{inputs.service_name} may be serving from a route's alternate target group, so "
            'dropping that would be an outage. To go back to rolling deployments, write {"type": "rolling"}, and '
            'set "alternate_target_group": True on each route.',
            path="strategy",
        )
    return last_run


def _check_cluster(cluster: str, account: str, region: str) -> None:
    arn = Arn.parse(cluster)
    if arn and (arn.account, arn.region) != (account, region):
        raise InputError(
            f"{cluster} is in account {arn.account} and {arn.region}, but the credentials are for account "
            f"{account} and {region}. Use that account's credentials and region.",
            path="cluster",
        )
