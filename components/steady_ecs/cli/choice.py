"""The services that a command was pointed at."""

from __future__ import annotations

import os
from collections.abc import Sequence

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen

SERVICE_VARIABLE, APPLICATION_VARIABLE = "STEADY_ECS_SERVICE", "STEADY_ECS_APPLICATION"


@frozen
class Choice:
    """Some services, or an application. It is false if the user has named neither."""

    services: Sequence[str] = ()
    application: str | None = None

    @classmethod
    def of(cls, services: Sequence[str], application: str | None) -> Choice:
        """The environment variables are read only if neither option is given."""
        given = "--service and --application"
        if not services and application is None:
            services = os.environ.get(SERVICE_VARIABLE, "").replace(",", " ").split()
            application = os.environ.get(APPLICATION_VARIABLE) or None
            given = f"{SERVICE_VARIABLE} and {APPLICATION_VARIABLE}"
        if services and application is not None:
            raise InputError(f"{given} are both given. Give one of the two.")
        return cls(list(dict.fromkeys(services)), application)

    @property
    def is_one_service(self) -> bool:
        """Whether the output has the form for one service. An application's never does, even with one member."""
        return len(self.services) == 1

    def __bool__(self) -> bool:
        return bool(self.services) or self.application is not None
