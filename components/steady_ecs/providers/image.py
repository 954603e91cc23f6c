"""Resolves a tag to a digest. It does so in `check`, so that previews and policies see the digest."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult
from pulumi.output import UNKNOWN

from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, differ, is_known, only, say
from steady_ecs.text import printable
from steady_ecs.up.pins import Pin, choose

_OUTPUTS = ("reference", "digest")


class ImageProvider(Provider):
    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        old = Pin(**{field.name: olds.get(field.name, "") for field in fields(Pin)}) if olds else None
        service = run.service_run(news) if news.get("owner") else None
        name = news["container"]
        if not is_known(news["declared"], news["connection"], news.get("logins"), news.get("credentials")):
            is_ignored = old and service and news["mode"] == "pipeline" and name in service.past.released
            return only(olds, *_OUTPUTS) if is_ignored else {"digest": UNKNOWN}
        platform = news.get("platform", "")
        asked = Pin(
            news["mode"], news["declared"], news["declared"], platform=platform if is_known(platform) else ""
        )
        container = {"name": name, "repositoryCredentials": {"credentialsParameter": news.get("credentials")}}
        chosen = choose(run.context_of(news), container, asked, old, service.past if service else None)
        if service and chosen.mode == "pipeline" and not chosen.digest and name not in service.past.released:
            service.awaited.add(name)
        return asdict(chosen)

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        before, after = _olds.get("digest"), _news.get("digest")
        if before and after and is_known(after) and before != after and not differ(_olds, _news, "reference"):
            say(printable(f"{_news['path']}: the tag has moved from {before} to {after}"))
        return DiffResult(changes=differ(_olds, _news, *_OUTPUTS))

    def create(self, props: dict[str, Any]) -> CreateResult:
        return CreateResult("image", only(props, *_OUTPUTS))

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> UpdateResult:
        return UpdateResult(only(_news, *_OUTPUTS))
