"""Recording AWS calls, and replaying them to rebuild an account with none of the product's code.

The sandbox draws new ids each time. So a recorded call notes where in its answer an id first appeared, and
the replay puts what it finds there in place of that id from then on.
"""

import re
import threading

import urllib3

_ID = re.compile(
    r"(?P<network>\b(?:vpc|subnet|sg|sgr)-[0-9a-f]+)"
    r"|(?P<cloud_map>\b(?:ns|srv)-[a-z0-9]{8,})"
    r"|(?P<deployment>(?<=ecs-svc/)\d+)"
    r"|(?P<zone>(?<=hostedzone/)\w+)"
    r"|(?P<certificate>(?<=certificate/)[0-9a-f-]{36})"
    r"|(?P<balancer>(?<=/)[0-9a-f]{16}\b)"
)
_READS = ("BatchGet", "Describe", "Get", "List", "Simulate", "Validate")


def _ids_in(answer):
    """Id -> its place, such as "network 2"."""
    kinds = {}
    for found in _ID.finditer(answer.decode(errors="replace")):
        kinds.setdefault(found.lastgroup, {})[found[0]] = None
    return {each: f"{kind} {index}" for kind, ids in kinds.items() for index, each in enumerate(ids)}


class Recorder:
    """Make it before the sandbox's first client."""

    def __init__(self, box):
        self._box, self._calls, self._seen = box, [], set()
        self._lock = threading.Lock()  # so that the record has the order in which calls took effect
        self._answer, box._gateway.answer = box._gateway.answer, self._record

    def take(self):
        """The calls since the last time that changed something or showed a new id."""
        taken, self._calls = self._calls, []
        return taken

    def _record(self, method, path, headers, body):
        with self._lock:
            response = self._answer(method, path, headers, body)
            operation = self._box.calls[-1].operation
            new = {each: place for each, place in _ids_in(response.body).items() if each not in self._seen}
            if response.status < 400 and (new or not (method == "GET" or operation.startswith(_READS))):
                self._seen |= new.keys()
                self._calls.append(
                    {
                        "operation": operation,
                        "service": re.search(r"Credential=(?:[^/]+/){3}([\w-]+)", headers["authorization"])[
                            1
                        ],
                        "method": method,
                        "path": path,
                        "headers": {
                            key: headers[key]
                            for key in headers.keys() & {"content-type", "smithy-protocol", "x-amz-target"}
                        },
                        "body": body.decode(errors="surrogateescape"),  # CloudWatch's are CBOR.
                        "ids": new,
                    }
                )
            return response


class Replay:
    def __init__(self, box):
        self._box, self._ids = box, {}

    def translate(self, text):
        """`text`, with this account's ids in place of the recorded ones."""
        return re.sub("|".join(self._ids), lambda found: self._ids[found[0]], text) if self._ids else text

    def run(self, calls):
        box = self._box
        for call in calls:
            scope = f"{box.credentials()['AWS_ACCESS_KEY_ID']}/20260101/{box.region}/{call['service']}"
            response = urllib3.request(
                call["method"],
                box.endpoint + self.translate(call["path"]),
                headers=call["headers"]
                | {"authorization": f"AWS4-HMAC-SHA256 Credential={scope}/aws4_request"},
                body=self.translate(call["body"]).encode(errors="surrogateescape"),
                timeout=None,
            )
            assert response.status < 400, f"{call['operation']}: {response.data}"
            found = {place: each for each, place in _ids_in(response.data).items()}
            self._ids |= {each: found[place] for each, place in call["ids"].items()}
            box.settle()
