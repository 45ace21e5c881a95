"""Triton through pytriton, with dynamic batching. A request's JSON is one BYTES tensor, sent as a raw binary body."""

import os
import sysconfig

import numpy as np
from benchmarks.speed.peers.glue import routes
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

decode, answer, encode = routes(os.environ["BUNDLE"])["predict"]


def infer(requests):
    replies = answer([decode(request["body"].item()) for request in requests])
    return [{"reply": np.array([[encode(reply)]], object)} for reply in replies]


if __name__ == "__main__":
    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")  # Triton must load this Python's library.
    config = TritonConfig(
        http_address="127.0.0.1",
        http_port=int(os.environ["PORT"]),
        http_thread_count=1,
        allow_grpc=False,
        allow_metrics=False,
    )
    batcher = DynamicBatcher(max_queue_delay_microseconds=int(os.environ["WAIT_MS"]) * 1000)
    with Triton(config=config) as triton:
        triton.bind(
            model_name="predict",
            infer_func=infer,
            inputs=[Tensor(name="body", dtype=bytes, shape=(1,))],
            outputs=[Tensor(name="reply", dtype=bytes, shape=(1,))],
            config=ModelConfig(max_batch_size=int(os.environ["BATCH"]), batcher=batcher),
        )
        triton.serve()
