ARG BASE=debian:13-slim

FROM ${BASE} AS runtime
ARG DEBIAN_FRONTEND=noninteractive
# The root file system is read-only, so bytecode missing here would be compiled again at every start.
RUN apt-get update \
 && apt-get upgrade -y \
 && apt-get install -y --no-install-recommends ca-certificates python3 \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m compileall -q /usr/lib/python3.* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin poolwarden
ENV PATH=/opt/venv/bin:/usr/sbin:/usr/bin PYTHONPATH=/opt/poolwarden PYTHONUNBUFFERED=1

FROM runtime AS installer
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-pip \
 && python3 -m venv --without-pip /opt/venv
ENV PIP_PYTHON=/opt/venv/bin/python PIP_ONLY_BINARY=:all: PIP_REQUIRE_HASHES=1 PIP_NO_CACHE_DIR=1

FROM installer AS operator-packages
COPY requirements/operator.txt /requirements.txt
RUN pip install -r /requirements.txt

FROM installer AS pooler-packages
COPY requirements/pooler.txt /requirements.txt
RUN pip install -r /requirements.txt

FROM runtime AS operator-source
COPY operator/poolwarden /opt/poolwarden/poolwarden
RUN chmod -R a+rX /opt/poolwarden && python3 -m compileall -q --invalidation-mode unchecked-hash /opt/poolwarden

FROM pooler-packages AS compiler
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get install -y --no-install-recommends gcc libc6-dev python3-dev
COPY requirements/compiler.txt /compiler.txt
RUN pip install -r /compiler.txt

# Only what every query crosses is compiled. The same source runs uncompiled in `poolwarden run`.
FROM compiler AS compiled
WORKDIR /build
COPY operator/poolwarden/__init__.py poolwarden/
COPY operator/poolwarden/protocol/__init__.py operator/poolwarden/protocol/messages.py \
     operator/poolwarden/protocol/errors.py poolwarden/protocol/
COPY operator/poolwarden/engine/__init__.py operator/poolwarden/engine/wire.py operator/poolwarden/engine/backend.py \
     operator/poolwarden/engine/dispatcher.py operator/poolwarden/engine/client.py poolwarden/engine/
COPY operator/poolwarden/engine/pool poolwarden/engine/pool
COPY operator/poolwarden/engine/session poolwarden/engine/session
RUN MYPYC_OPT_LEVEL=2 MYPYC_DEBUG_LEVEL=0 python -m mypyc $(find poolwarden -name '*.py' ! -name __init__.py ! -name errors.py) \
 && rm -rf build .mypy_cache && find . -name '*.py' -delete

FROM runtime AS pooler-source
COPY operator/poolwarden/__init__.py operator/poolwarden/logs.py /opt/poolwarden/poolwarden/
COPY operator/poolwarden/contract /opt/poolwarden/poolwarden/contract
COPY operator/poolwarden/protocol /opt/poolwarden/poolwarden/protocol
COPY operator/poolwarden/engine /opt/poolwarden/poolwarden/engine
COPY operator/poolwarden/pod /opt/poolwarden/poolwarden/pod
COPY --from=compiled /build /opt/poolwarden
RUN chmod -R a+rX /opt/poolwarden && python3 -m compileall -q --invalidation-mode unchecked-hash /opt/poolwarden

FROM runtime AS pooler
COPY --from=pooler-packages /opt/venv /opt/venv
USER 10001
ENTRYPOINT ["python", "-m", "poolwarden.pod"]
COPY --from=pooler-source /opt/poolwarden /opt/poolwarden

FROM runtime AS operator
COPY --from=operator-packages /opt/venv /opt/venv
USER 10001
ENTRYPOINT ["python", "-m", "poolwarden.controller"]
COPY --from=operator-source /opt/poolwarden /opt/poolwarden
