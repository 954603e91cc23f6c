"""Cloud Map's ListNamespaces. Moto's has no pages."""

from __future__ import annotations

import json
from typing import Any

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.protocol import AwsError, Json, present

_PAGE = 100


def list_namespaces(params: Json, request: Any) -> Json:
    size, token = params.get("MaxResults", _PAGE), params.get("NextToken", "0")
    if not (1 <= size <= _PAGE and token.isdigit()):
        raise AwsError("InvalidInput", "MaxResults or NextToken is not valid.")
    found, end = json.loads(moto_backends.dispatch(request).body)["Namespaces"], int(token) + size
    return {
        "Namespaces": found[int(token) : end],
        **present(NextToken=str(end) if end < len(found) else None),
    }
