# From the repository's root: docker build -f docker/Dockerfile -t foldbox .

# The full image has a compiler, for any dependency with no wheel on this platform.
FROM python:3.11 AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/foldbox && /opt/foldbox/bin/pip install --no-cache-dir ".[amqp,redis]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data foldbox \
    && install -d -o 10001 -g 10001 -m 700 /data
COPY --from=build /opt/foldbox /opt/foldbox

# On this address a worker refuses to start without FOLDBOX_TOKEN or FOLDBOX_TOKENS.
ENV PATH=/opt/foldbox/bin:$PATH \
    FOLDBOX_HOST=0.0.0.0 \
    FOLDBOX_PORT=8080 \
    FOLDBOX_DATA=/data/store
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080

COPY docker/ready.py /opt/foldbox/ready.py
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "/opt/foldbox/ready.py"]

ENTRYPOINT ["foldbox"]
CMD ["serve"]
