"""The HTTP service: a supervisor, and workers that each run uvicorn, a FastAPI app and a batcher.

supervisor ──> worker ──> connection ──> router ──> batcher ──> Predictor
                                                └─> app (FastAPI)
"""
