"""Names the language of a text over HTTP, on Ray Serve.

    pip install "ray[serve]"
    python examples/cluster/serve_requests.py
    curl --data "Dove si trova il museo?" http://127.0.0.1:8000/

It serves until it is interrupted.
"""

import argparse
import contextlib
import signal
from pathlib import Path
from typing import Any

import numpy as np
from starlette.requests import Request
from starlette.responses import JSONResponse

import headrace as hr
from connection import connected

MODEL = Path(__file__).parents[1] / "languages/model.onnx"
SECONDS_PER_REQUEST = 5


class LanguageService:
    """Ray makes one in each replica, from a pickle of the model."""

    def __init__(self, model: hr.Model) -> None:
        self.model = model
        self.languages = model.metadata["languages"].split()

    async def __call__(self, request: Request) -> JSONResponse:
        body = (await request.body()).strip()
        if not body:
            return JSONResponse({"error": "the body must be a text"}, status_code=400)

        # The event loop goes on taking requests while the call runs.
        text = np.frombuffer(b" " + body + b" ", np.uint8)[np.newaxis]
        try:
            results = await self.model.submit({"text": text}, timeout=SECONDS_PER_REQUEST)
        except hr.DeadlineExceeded as error:
            return JSONResponse({"error": str(error)}, status_code=503)

        (chances,) = results["probabilities"]
        language = self.languages[chances.argmax()]
        return JSONResponse({"language": language, "chance": float(chances.max())})


def serve_until_interrupted(port: int, replicas: int) -> None:
    from ray import serve

    model = hr.load(MODEL.read_bytes(), threads=1)
    service = serve.deployment(LanguageService).options(num_replicas=replicas)

    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(service.bind(model), name="languages")
    print(f"Serving on http://127.0.0.1:{port}/", flush=True)

    with contextlib.suppress(KeyboardInterrupt):
        while True:
            signal.pause()
    serve.delete("languages")


def keep_grpc_local() -> None:
    """Each replica of Ray Serve opens a gRPC port on every interface, and no setting stops it."""
    import grpc.aio

    make_server = grpc.aio.server

    def make_local_server(*arguments: Any, **options: Any) -> Any:
        server = make_server(*arguments, **options)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(address.replace("[::]", "127.0.0.1"))
        return server

    grpc.aio.server = make_local_server


def main() -> None:
    parser = argparse.ArgumentParser(description="Name the language of texts, on Ray Serve.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--address", help="of a Ray cluster; by default, a local one is started")
    arguments = parser.parse_args()

    # A script's background jobs begin with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    with connected(arguments.address, keep_grpc_local):
        serve_until_interrupted(arguments.port, arguments.replicas)


if __name__ == "__main__":
    main()
