# From the repository's root:
#
#   docker build -f deploy/Dockerfile -t softbow .
#   docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" softbow run CONFIG --out results
#
# softbow reads --cpus and --memory from the container's limits.
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY pipeline pipeline
COPY configs configs
RUN python -m venv /opt/softbow && /opt/softbow/bin/pip install --no-cache-dir .

FROM python:3.11-slim
COPY --from=build /opt/softbow /opt/softbow
# Any user can write the caches under /tmp. Mount a volume there to keep the compiled kernels.
ENV PATH=/opt/softbow/bin:$PATH HOME=/tmp
RUN install -d -o 1000 -g 1000 /data
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["softbow"]
CMD ["--help"]
