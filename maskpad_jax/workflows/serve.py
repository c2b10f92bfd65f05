"""`maskpad serve`: load, warm up, listen, and on SIGTERM finish what is in hand."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import uvicorn

from maskpad_jax import jobs
from maskpad_jax.errors import InputError, require_range
from maskpad_jax.inference import loading
from maskpad_jax.inference.predictor import Predictor
from maskpad_jax.jobs import log
from maskpad_jax.serving import access, app
from maskpad_jax.serving.batching import BatchingScorer
from maskpad_jax.serving.uploads import UPLOAD_SECONDS, Capacity


def serve(
    source: str, detector: str | None, precision: str, host: str, port: int, capacity: Capacity
) -> None:
    require_range("--port", port, 0, 65535)
    access.require_token_for(host, token := os.environ.get(access.TOKEN_VARIABLE, ""))
    model = loading.open_model(source)
    scorer = BatchingScorer(loading.scorer_for(model, precision=precision))
    predictor = Predictor(model, detector, scorer)
    if predictor.detector == "boxes":
        raise InputError("An upload has no row in a CSV of boxes. Give --detector=yunet or none.")
    if predictor.detector == "none":
        log.warning("Pictures are taken to be cropped faces. For a camera, give --detector=yunet.")
    with (
        _listen(host, port) as listener,
        ThreadPoolExecutor(scorer.batch_size + jobs.cores()) as workers,
    ):
        _warm_up(predictor, scorer)
        config = uvicorn.Config(
            app.create(predictor, capacity, token, workers),
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=2 * UPLOAD_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn passes the signal on once it has finished, which would otherwise kill us.
        signal.signal(signal.SIGTERM, server.handle_exit)
        name = f"[{host}]" if ":" in host else host
        log.info(f"Serving on http://{name}:{listener.getsockname()[1]}")
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen: {error.strerror}. Give another --port or --host."
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up(predictor: Predictor, scorer: BatchingScorer) -> None:
    """The detector, and each size of batch that JAX compiles."""
    predictor.predict(np.zeros((480, 640, 3), np.uint8))
    size = predictor.model.preprocessing.image_size
    for power in range(scorer.batch_size.bit_length()):
        scorer.score(np.zeros((2**power, size, size, 3), np.uint8))
