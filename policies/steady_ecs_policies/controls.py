"""The controls of AWS Security Hub CSPM that rules answer, with the titles and severities that AWS gives them."""

from __future__ import annotations

from dataclasses import dataclass

from pulumi_policy import Severity

FRAMEWORK = "AWS Security Hub CSPM"
_LOW, _MEDIUM, _HIGH = Severity.LOW, Severity.MEDIUM, Severity.HIGH


@dataclass(frozen=True)
class Control:
    id: str
    severity: Severity
    title: str

    @property
    def url(self) -> str:
        service, _, number = self.id.lower().partition(".")
        return f"https://docs.aws.amazon.com/securityhub/latest/userguide/{service}-controls.html#{service}-{number}"


_ROWS = (
    ("ECR.1", _HIGH, "ECR private repositories should have image scanning configured"),
    ("ECR.2", _MEDIUM, "ECR private repositories should have tag immutability configured"),
    ("ECR.3", _MEDIUM, "ECR repositories should have at least one lifecycle policy configured"),
    ("ECR.4", _LOW, "ECR public repositories should be tagged"),
    ("ECR.5", _MEDIUM, "ECR repositories should be encrypted with customer managed AWS KMS keys"),
    ("ECS.2", _HIGH, "ECS services should not have public IP addresses assigned to them automatically"),
    ("ECS.3", _HIGH, "ECS task definitions should not share the host's process namespace"),
    ("ECS.4", _HIGH, "ECS containers should run as non-privileged"),
    (
        "ECS.5",
        _HIGH,
        "ECS task definitions should configure containers to be limited to read-only access to root filesystems",
    ),
    ("ECS.8", _HIGH, "Secrets should not be passed as container environment variables"),
    ("ECS.9", _HIGH, "ECS task definitions should have a logging configuration"),
    ("ECS.10", _MEDIUM, "ECS Fargate services should run on the latest Fargate platform version"),
    ("ECS.12", _MEDIUM, "ECS clusters should use Container Insights"),
    ("ECS.13", _LOW, "ECS services should be tagged"),
    ("ECS.14", _LOW, "ECS clusters should be tagged"),
    ("ECS.15", _LOW, "ECS task definitions should be tagged"),
    ("ECS.16", _HIGH, "ECS task sets should not automatically assign public IP addresses"),
    ("ECS.17", _MEDIUM, "ECS task definitions should not use host network mode"),
    ("ECS.18", _MEDIUM, "ECS Task Definitions should use in-transit encryption for EFS volumes"),
    ("ECS.19", _MEDIUM, "ECS capacity providers should have managed termination protection enabled"),
    (
        "ECS.20",
        _MEDIUM,
        "ECS Task Definitions should configure non-root users in Linux container definitions",
    ),
    (
        "ECS.21",
        _MEDIUM,
        "ECS Task Definitions should configure non-administrator users in Windows container definitions",
    ),
)
CONTROLS = {row[0]: Control(*row) for row in _ROWS}
