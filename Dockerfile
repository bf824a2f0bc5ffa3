# The image that the action builds in, and that the service runs from. apptainer.def takes the same two steps.
ARG BASE=docker.io/library/debian:13-slim
FROM $BASE
ARG BASE
USER root

COPY scripts/install-image-packages /opt/kernelbot/source/scripts/
RUN sh /opt/kernelbot/source/scripts/install-image-packages "$BASE"

# KERNELBOT_EXTRA=service adds the service. A folder named wheels in the context makes the install offline.
ARG KERNELBOT_EXTRA=""
ARG PIP_INDEX_URL=""
ARG PIP_EXTRA_INDEX_URL=""
ARG PIP_TRUSTED_HOST=""
COPY . /opt/kernelbot/source
RUN sh /opt/kernelbot/source/scripts/install-in-image "$BASE"

ENTRYPOINT ["/usr/local/bin/kernelbot"]
CMD ["--help"]
