# The last stage, and so the default, is the serving image. `--target train` adds torch and the log readers.
ARG PYTHON=python:3.11-slim-bookworm

FROM ${PYTHON} AS build
ENV PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY pyproject.toml README.md ./
COPY models models
COPY service service
COPY scripts scripts
RUN python3 -m venv /opt/bidcast && /opt/bidcast/bin/pip install .

FROM build AS build-train
# PyPI's torch brings several gigabytes of CUDA libraries; this index has the CPU build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN /opt/bidcast/bin/pip install torch==2.13.0 --index-url "$TORCH_INDEX" && /opt/bidcast/bin/pip install ".[train]"

FROM ${PYTHON} AS base
ENV PATH=/opt/bidcast/bin:$PATH
RUN useradd --uid 10001 --create-home bidcast && install -d -o bidcast -g bidcast /models
USER 10001
WORKDIR /models
ENTRYPOINT ["bidcast"]

FROM base AS train
COPY --from=build-train /opt/bidcast /opt/bidcast

FROM base AS serve
COPY --from=build /opt/bidcast /opt/bidcast
ENV BIDCAST_HOST=0.0.0.0 BIDCAST_PORT=8000 BIDCAST_BUNDLE=/models/model.bidcast
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['BIDCAST_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["serve"]
