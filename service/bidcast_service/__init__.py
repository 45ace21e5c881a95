"""The HTTP service: a supervisor, and workers that each run uvicorn, a FastAPI app and a batcher.

supervisor ──> worker ──> server ──> connection ──> router ──> batcher ──> Predictor
                                                           └─> app (FastAPI)
"""
