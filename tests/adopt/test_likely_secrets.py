"""Which values `adopt` keeps out of the program."""

import pytest

from steady_ecs.adopt.likely_secrets import Secrets

ARN = "arn:aws:secretsmanager:us-east-1:123456789012:secret:db-AbCdEf"


def is_hidden(name, value):
    secrets = Secrets("web", [])
    secrets.hide({"options": {name: value}}, [], "taskDefinition")
    return bool(secrets.commands)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("log_key", "log"),
        ("dd_message_key", "log"),
        ("Time_Key", "@timestamp"),
        ("AWS_Auth", "On"),
        ("s3_key_format", "/logs/%Y"),
        ("partition_key", "container_id"),
        ("TOKEN_TTL", "3600"),
        ("MAX_TOKENS", "4096"),
        ("TOKENIZER", "bpe"),
        ("DB_PASSWORD_FILE", "/secrets/db"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google/key.json"),
        ("SECRET_NAME", "prod/db"),
        ("AUTH_URL", "https://login.example.com/oauth/token"),
        ("AUTH_MODE", "oidc"),
        ("PRIVATE_SUBNETS", "subnet-1,subnet-2"),
        ("KMS_KEY_ID", "alias/app"),
        ("ACCEPT_LICENSE", "Y"),
        ("SECRETS", f"{ARN},{ARN}"),
        ("spec", f"credentialspecdomainless:{ARN}"),
        ("OPTS", "--use-token=true"),
        ("URL", "postgres://app:${PASSWORD}@db/x"),
        ("traefik.http.routers.web.middlewares", "auth"),
    ],
)
def test_a_harmless_setting_stays_in_the_program(name, value):
    assert not is_hidden(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "123456"),
        ("DB_PASSWORD", "$ECRET"),
        ("SECRET_KEY_BASE", "abc"),
        ("AWS_SECRET_ACCESS_KEY", "/abc/def"),
        ("VAULT_SECRET_ID", "abc"),
        ("Shared_Key", "abc"),
        ("apikey", "abc"),
        ("HTTP_Passwd", "abc"),
        ("Cloud_Auth", "elastic:abc"),
        ("ALERT_WEBHOOK_URL", "https://example.com/abc"),
        ("AUTH_URL", "https://example.com/?token=abc"),
        ("AUTH_URL", "https://me:abc@example.com/"),
        ("PRIVATE_KEY_FILE", "-----BEGIN RSA PRIVATE KEY-----"),
        ("Header", "Authorization Basic YWJjOmRlZg=="),
        ("Header", "X-Api-Key 0123456789abcdef"),
        ("STORAGE", "AccountName=a;AccountKey=abc"),
        ("OPTS", "--use-token=true -Dpassword=abc"),
        ("CONFIG", f'{{"source": "{ARN}", "password": "abc"}}'),
    ],
)
def test_a_secret_is_left_out(name, value):
    assert is_hidden(name, value)
