# Build from the root of the repository: docker build -f images/Dockerfile --target node .
# It needs no BuildKit.

ARG BASE_IMAGE=python:3.13-slim
# Where pip runs. It must have the Python of BASE_IMAGE, and none of it is shipped.
ARG BUILDER_IMAGE=${BASE_IMAGE}


FROM ${BUILDER_IMAGE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY images images
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/netmesh/venv \
    && sh images/install.sh runtime --no-compile \
    && /opt/netmesh/venv/bin/python -B images/slim \
    && python3 images/requirements.py build | /opt/pip/bin/pip install --requirement /dev/stdin


FROM dependencies AS application
COPY README.md LICENSE-* ./
COPY netmesh netmesh
COPY genesismesh_mcp genesismesh_mcp
# harness/ is a test tool, so this wheel has neither it nor its pytest entry point.
RUN sed -i '/^\[project.entry-points.pytest11]/,/^$/d' pyproject.toml \
    && /opt/pip/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && /opt/pip/bin/pip --python /opt/netmesh/venv/bin/python install --root /layer \
        --no-deps --no-compile --no-warn-script-location dist/*.whl \
    && sh images/compile.sh \
    && sh images/manuals.sh /layer


# What every image shares.
FROM ${BASE_IMAGE} AS runtime
# The base has no bytecode for the standard library, and a read-only root could never cache it.
# What a service is unlikely to import stays without.
RUN tools='test|idlelib|tkinter|turtle|turtledemo|pydoc|pydoc_data|doctest|unittest|pdb|pickletools' \
    && unused='_pyrepl|_pydecimal|_pydatetime|_pyio|curses|ensurepip|venv|imaplib|mailbox|xmlrpc' \
    && python3 -m compileall -q -j 0 \
        -x "/($tools|$unused|site-packages|encodings/(cp|iso|mac_)\w+)(/|\.py)" \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && groupadd --gid 10001 netmesh \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/netmesh netmesh \
    && install -d -o netmesh -g netmesh -m 700 /var/lib/netmesh /run/netmesh \
    && echo '. /usr/local/share/bash-completion/completions/net-mesh' >>/etc/bash.bashrc
COPY --from=dependencies /opt/netmesh /opt/netmesh
COPY images/bin /usr/local/bin
ENV PATH=/opt/netmesh/venv/bin:$PATH \
    LANG=C.UTF-8 \
    HOME=/var/lib/netmesh \
    XDG_CONFIG_HOME=/var/lib/netmesh/config \
    XDG_DATA_HOME=/var/lib/netmesh/data \
    NET_MESH_METRICS_PORT=9464
USER 10001:10001
# No start period: during one, Engine 25 and later check only every five seconds.
HEALTHCHECK --interval=1s --timeout=3s --retries=10 CMD ["netmesh-healthcheck"]
# dumb-init reaps orphans, and leaves it to the main process to stop its own children.
ENTRYPOINT ["dumb-init", "--single-child", "--", "netmesh-entrypoint"]
COPY --from=application /layer /


FROM runtime AS node
LABEL org.opencontainers.image.title="netmesh/node" \
    org.opencontainers.image.description="Publishes and calls MCP servers and services on a mesh" \
    org.opencontainers.image.licenses="MIT OR Apache-2.0"
VOLUME /var/lib/netmesh
CMD ["up"]


FROM runtime AS relay
LABEL org.opencontainers.image.title="netmesh/relay" \
    org.opencontainers.image.description="Passes encrypted traffic between nodes behind NAT" \
    org.opencontainers.image.licenses="MIT OR Apache-2.0"
CMD ["relay", "serve", "--bind", "0.0.0.0:7000"]


FROM dependencies AS genesis-extra
RUN sh images/extra.sh genesis

FROM node AS genesis-authority
COPY --from=genesis-extra /layer /
LABEL org.opencontainers.image.title="netmesh/genesis-authority" \
    org.opencontainers.image.description="A Genesis Mesh Network Authority, and its MCP server"
# The one place that is writable under a read-only root.
ENV TMPDIR=/var/lib/netmesh
CMD ["genesis", "authority", "serve", "--bind", "0.0.0.0:8443"]


FROM dependencies AS anchor-extra
RUN sh images/extra.sh anchor

FROM node AS anchor
COPY --from=anchor-extra /layer /
LABEL org.opencontainers.image.title="netmesh/anchor" \
    org.opencontainers.image.description="Lets browsers find and call the tools of a mesh"
# Serving needs a URL and a mesh, which only its user knows.
CMD ["anchor", "serve", "--help"]


FROM ${BUILDER_IMAGE} AS provider-server
COPY examples/time-server/requirements.txt /tmp/
RUN python3 -m venv /opt/time && /opt/time/bin/pip install --no-cache-dir -r /tmp/requirements.txt

# The provider of compose/. Compose builds its images side by side, so none can be FROM another's tag.
FROM node AS provider
LABEL org.opencontainers.image.title="netmesh/provider"
COPY --from=provider-server /opt/time /opt/time


# These two need an older SDK than the time server does.
FROM provider-server AS legacy-servers
COPY examples/three-servers/legacy.txt /tmp/
RUN python3 -m venv --without-pip /opt/legacy \
    && /opt/time/bin/pip --python /opt/legacy/bin/python install --no-cache-dir -r /tmp/legacy.txt

FROM provider AS three-servers
LABEL org.opencontainers.image.title="netmesh/three-servers"
COPY --from=legacy-servers /opt/legacy /opt/legacy


FROM dependencies AS loadtest-extra
RUN sh images/extra.sh loadtest

FROM runtime AS loadtest
COPY --from=loadtest-extra /layer /
COPY loadtests /opt/netmesh/loadtests
LABEL org.opencontainers.image.title="netmesh/loadtest"
ENV PYTHONPATH=/opt/netmesh
WORKDIR /opt/netmesh
VOLUME /var/lib/netmesh
HEALTHCHECK NONE
ENTRYPOINT ["dumb-init", "--single-child", "--", "locust"]


# The default target.
FROM node
