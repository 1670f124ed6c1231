# docker build -t onnx-light-farm:0.1.0 .
# The kernels pick their instruction set at run time, so one image serves every CPU of an
# architecture.

FROM python:3.11-slim-bookworm AS build
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY LICENSE README.md pyproject.toml ./
COPY native native
COPY onnx_light onnx_light
COPY tasks tasks
RUN python -m venv /opt/onnx-light \
    && /opt/onnx-light/bin/pip install --no-cache-dir ".[peers]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/onnx-light farm \
    && install -d -o farm -g farm /var/lib/onnx-light /var/lib/onnx-light/locks \
        /var/lib/onnx-light/state
COPY --from=build /opt/onnx-light /opt/onnx-light
ENV PATH=/opt/onnx-light/bin:$PATH \
    XDG_CACHE_HOME=/var/lib/onnx-light/cache \
    XDG_STATE_HOME=/var/lib/onnx-light/state \
    ONNX_LIGHT_LOCK_DIR=/var/lib/onnx-light/locks
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /var/lib/onnx-light/state
ENTRYPOINT ["onnx-light"]
# The broker comes from ONNX_LIGHT_BROKER.
CMD ["worker"]
