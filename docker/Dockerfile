# From the repository's root: docker build -f docker/Dockerfile -t odvs:0.1.0 .
FROM python:3.11.14-slim-trixie AS base

# Spark's scripts call ps. The client's major version must be at least the server's.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        curl openjdk-21-jre-headless postgresql-client-17 procps \
    && rm -rf /var/lib/apt/lists/*


FROM base AS build

RUN pip install --no-cache-dir "uv>=0.13,<0.14"
WORKDIR /source
COPY . .
RUN uv venv /opt/odvs/venv \
    && uv pip install --python /opt/odvs/venv --no-cache --compile-bytecode \
        --constraints constraints.txt ".[all]" --group image
# For a mirror of Maven: --build-arg ODVS_SPARK_REPOSITORY=URL
ARG ODVS_SPARK_REPOSITORY
RUN /opt/odvs/venv/bin/odvs spark jars /opt/odvs/jars


FROM base

# OpenShift picks the user id itself, in group 0. So that group may write what the user may.
RUN useradd --uid 10001 --gid 0 --no-create-home --home-dir /var/lib/odvs odvs \
    && install -d -o 10001 -g 0 -m 0770 /var/lib/odvs \
    && install -d /srv/odvs/datasets /srv/odvs/inbox
COPY --from=build /opt/odvs /opt/odvs
COPY docker/dagster /opt/odvs/dagster
COPY docker/backup.py /opt/odvs/backup.py
COPY examples /srv/odvs/examples
# A checkout made under a strict umask would be unreadable.
RUN chmod -R a+rX /opt/odvs/dagster /opt/odvs/backup.py /srv/odvs

ENV PATH=/opt/odvs/venv/bin:$PATH
ENV PYTHONUNBUFFERED=1
ENV HOME=/var/lib/odvs
ENV ODVS_HOME=/var/lib/odvs/home
ENV ODVS_SPARK_JARS=/opt/odvs/jars
ENV DAGSTER_HOME=/opt/odvs/dagster
ENV DAGSTER_FILES=/var/lib/odvs/dagster
ENV DAGSTER_DISABLE_TELEMETRY=1

USER 10001:0
WORKDIR /srv/odvs
CMD ["odvs", "--help"]
