# The tools that wire a lab's hosts together. `python -m netmesh_harness build` builds it.
ARG BASE_IMAGE=debian:stable-slim
FROM ${BASE_IMAGE}
USER root
# For a base whose apt has no sources, or none that can be reached.
ARG DEBIAN_MIRROR
RUN if [ -n "$DEBIAN_MIRROR" ]; then \
        . /etc/os-release && rm -f /etc/apt/sources.list.d/* \
        && echo "deb $DEBIAN_MIRROR $VERSION_CODENAME main" > /etc/apt/sources.list; \
    fi \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        ethtool iproute2 nftables python3-minimal \
    && rm -rf /var/lib/apt/lists/*
