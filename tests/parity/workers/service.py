"""The service behind the `call` steps of random topologies, and the same answers canned for `millrace run`."""

import time
from random import Random

from tests.harness.web import Request, Response, WebServer, json_response
from tests.parity.case import Json

# A trial writes its own service's address in place of this one, which `millrace run` never looks up.
STAND_IN = "http://service.test"
STEP: Json = {"url": STAND_IN + "/{value.num % 10}", "value": "value.merge({'id': value.id + response})"}
ANSWERS: list[Json] = [{"url": f"/{digit}", "response": digit * digit} for digit in range(10)]


class Service(WebServer):
    """Answers out of order, and now and then fails."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = Random(seed)

    def answer(self, request: Request) -> Response:
        time.sleep(self._rng.uniform(0, 0.005))
        if self._rng.random() < 0.01:
            return Response(503, b"")
        return json_response(200, ANSWERS[int(request.target[1:])]["response"])
