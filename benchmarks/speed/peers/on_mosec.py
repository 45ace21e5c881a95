"""mosec, with one stage: on one core, more stages or workers only add copying."""

import os
from importlib import import_module

from mosec import Runtime, Server, Worker

GLUE, BATCH = os.environ.get("GLUE", "glue"), int(os.environ["BATCH"])


class Predict(Worker):
    resp_mime_type = "application/json"
    route = "predict"

    def __init__(self) -> None:
        super().__init__()
        routes = import_module(f"benchmarks.speed.peers.{GLUE}").routes(os.environ["BUNDLE"])
        self.deserialize, self.answer, self.serialize = routes[self.route]

    def forward(self, data):
        return self.answer(data) if BATCH > 1 else self.answer([data])[0]


class OpenRtb(Predict):
    route = "openrtb"


if __name__ == "__main__":
    workers = [worker for worker in (Predict, OpenRtb) if worker.route in os.environ["ROUTES"].split()]
    server = Server()
    server.register_runtime(
        {
            f"/v1/{worker.route}": [
                Runtime(worker, max_batch_size=BATCH, max_wait_time=int(os.environ.get("WAIT_MS", 1)))
            ]
            for worker in workers
        }
    )
    server.run()
