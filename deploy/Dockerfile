# From the top of the checkout: docker build -f deploy/Dockerfile -t trueward .
FROM python:3.11-slim-bookworm

# The embedded service needs redis-server. Only `simulate payments` needs libgomp1.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home trueward

COPY pyproject.toml constraints.txt README.md /source/
COPY agents /source/agents
COPY app /source/app
COPY models /source/models
COPY streams /source/streams
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[avro,msk,privacy,protobuf]" && rm -rf /source

USER 10001
WORKDIR /home/trueward
# Compiled now, so that a container starts in seconds on a CPU like the builder's.
ENV NUMBA_CACHE_DIR=/home/trueward/.numba
RUN python -c "from trueward.agents.warm_up import warm_up; warm_up()"

# Any address but loopback is refused until a token is set.
ENV TRUEWARD_HOST=0.0.0.0
EXPOSE 8000
# It asks its own process on loopback, for which the certificate is not made out.
HEALTHCHECK --start-period=120s CMD python -c "import ssl, urllib.request as web; \
    web.urlopen('http${TRUEWARD_TLS__CERT_FILE:+s}://127.0.0.1:8000/healthz', context=ssl._create_unverified_context())"
ENTRYPOINT ["trueward"]
CMD ["run"]
