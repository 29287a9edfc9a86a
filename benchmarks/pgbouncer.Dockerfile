# Debian's PgBouncer, as a baseline. No product image has it.
ARG BASE=debian:13-slim
FROM ${BASE} AS baseline
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates pgbouncer && rm -rf /var/lib/apt/lists/*
USER 10001
