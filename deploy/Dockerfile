# Build from the repository's root. TORCH_INDEX may name an index of CPU-only builds of torch,
# which saves some gigabytes. The usual build runs on the CPU and on NVIDIA GPUs.
FROM python:3.12-slim AS build
ARG TORCH_INDEX=""
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/gametrics/bin:$PATH
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/gametrics \
    && pip install --constraint constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
COPY . .
RUN pip install --constraint constraints.txt ".[train]"

FROM python:3.12-slim
RUN useradd --uid 1000 --create-home gametrics && install -d -o gametrics -m 700 /data
COPY --from=build /opt/gametrics /opt/gametrics
ENV PATH=/opt/gametrics/bin:$PATH GAMETRICS_DATA=/data GAMETRICS_HOST=0.0.0.0
USER 1000
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["gametrics"]
CMD ["serve"]
