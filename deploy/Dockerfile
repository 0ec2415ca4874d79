# From the top of the repository: docker build -f deploy/Dockerfile -t streamkm:0.1.0 .

FROM python:3.11.14-slim-bookworm AS base
# The daemon works on one core. Left alone, these libraries size their thread pools by the node, not the limit.
ENV PATH=/opt/streamkm/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    NUMBA_NUM_THREADS=1

# Numba keys its cache by CPU model. With a fixed target, every node finds the kernels, and runs the same code.
FROM base AS base-amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

FROM base AS base-arm64
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

FROM base-$TARGETARCH AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md deploy/entrypoint.sh ./
COPY streamkm streamkm
RUN python -m venv /opt/streamkm && install entrypoint.sh /opt/streamkm/bin/entrypoint
RUN /opt/streamkm/bin/pip install --no-cache-dir --constraint requirements.lock ".[msk]"
RUN NUMBA_CACHE_DIR=/opt/streamkm/kernels streamkm compile && chmod -R a+rX /opt/streamkm

FROM base-$TARGETARCH
COPY --from=build /opt/streamkm /opt/streamkm
ENV NUMBA_CACHE_DIR=/tmp/kernels STREAMKM_TELEMETRY__LISTEN=0.0.0.0:9464
USER 65532:65532
VOLUME /tmp
EXPOSE 9464
ENTRYPOINT ["entrypoint"]
CMD ["run"]
