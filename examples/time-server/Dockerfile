ARG BUILDER_IMAGE=netmesh/node
FROM ${BUILDER_IMAGE} AS server
USER root
COPY requirements.txt /tmp/
RUN python3 -m venv /opt/time && /opt/time/bin/pip install --no-cache-dir -r /tmp/requirements.txt

FROM netmesh/node
COPY --from=server /opt/time /opt/time
CMD ["wrap", "time", "--listen", "--bind", "0.0.0.0:7700", \
     "--identity", "/run/secrets/identity", "--psk-from", "file:/run/secrets/psk", \
     "--", "/opt/time/bin/mcp-server-time"]
