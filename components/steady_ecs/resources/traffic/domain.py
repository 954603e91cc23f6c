"""A load balancer's certificate and DNS record."""

from __future__ import annotations

from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import DomainArgs
from steady_ecs.resources.base.mocks import MOCK_CHALLENGE, or_stand_in
from steady_ecs.resources.base.rules import others_of, refuse
from steady_ecs.resources.base.scope import Scope

_VALIDATION_TTL = 300


class Domain:
    certificate: aws.acm.Certificate | None = None
    validation_record: aws.route53.Record | None = None
    validation: aws.acm.CertificateValidation | None = None
    record: aws.route53.Record | None = None

    def __init__(self, args: DomainArgs, path: str) -> None:
        self._args = args
        self._issues = "zone_id" in args and "certificate" not in args
        given = args.get("certificate", False)
        self.certificate_arn: Input[str] | None = None if given is False else given
        self.has_certificate = self._issues or given is not False
        if not self._issues:
            refuse(args, ["certificate_args", "validation_record_args"], "no certificate is made.", path)
        if "zone_id" not in args:
            refuse(args, ["record_args"], "no record is made without zone_id.", path)
            if "domain" in args and "certificate" not in args:
                raise InputError(
                    "needs zone_id to get a certificate. Or give certificate: an ARN, or False for none.",
                    path=f"{path}.domain",
                )
            return
        if "domain" not in args:
            raise InputError("is required with zone_id.", path=f"{path}.domain")
        record, ours = aws.route53.RecordArgs, ("zone_id", "name", "records", "aliases")
        self._record_others = others_of(args, "record_args", record, path, *ours)
        self._validation_others = others_of(args, "validation_record_args", record, path, "type", *ours)
        if self._issues:
            # Each further name would need a validation record of its own.
            own = ("domain_name", "validation_method", "subject_alternative_names")
            self._others = others_of(args, "certificate_args", aws.acm.CertificateArgs, path, *own)

    def create_certificate(self, scope: Scope) -> None:
        if not self._issues:
            return
        self.certificate = aws.acm.Certificate(
            scope.name,
            domain_name=self._args["domain"],
            validation_method="DNS",
            **scope.tagged(self._others),
            opts=scope.options(),
        )
        options = self.certificate.domain_validation_options

        def challenge(field: str) -> Input[str]:
            value = options.apply(lambda known: getattr(known[0], field) if known else None)
            return or_stand_in(value, str(getattr(MOCK_CHALLENGE, field)))

        # In one account, all certificates for a domain are validated by the same record, so it may exist already.
        defaults: dict[str, Any] = {"ttl": _VALIDATION_TTL, "allow_overwrite": True}
        self.validation_record = aws.route53.Record(
            scope.child("validation"),
            zone_id=self._args["zone_id"],
            name=challenge("resource_record_name"),
            type=challenge("resource_record_type"),
            records=[challenge("resource_record_value")],
            **defaults | self._validation_others,
            opts=scope.options(),
        )
        self.validation = aws.acm.CertificateValidation(
            scope.name,
            certificate_arn=self.certificate.arn,
            validation_record_fqdns=[self.validation_record.fqdn],
            opts=scope.options(),
        )
        self.certificate_arn = self.validation.certificate_arn

    def create_record(self, scope: Scope, target: aws.lb.LoadBalancer, rollout: pulumi.Resource) -> None:
        """Points the domain at the load balancer, once the rollout has succeeded."""
        if "zone_id" not in self._args:
            return
        defaults: dict[str, Any] = {"type": "A"}
        self.record = aws.route53.Record(
            scope.name,
            zone_id=self._args["zone_id"],
            name=self._args["domain"],
            aliases=[{"name": target.dns_name, "zone_id": target.zone_id, "evaluate_target_health": False}],
            **defaults | self._record_others,
            opts=scope.options(depends_on=[rollout], protect=None),
        )
