# Any image with Python 3.11 or later, its venv module and CA certificates will do.
ARG BASE=python:3.13-slim

FROM $BASE AS build
# The client libraries of every trigger, and OpenTelemetry. Name fewer for a smaller image.
ARG EXTRAS=aws,azure,etcd,external,gcp,github,influxdb,kafka,liiklus,mongodb,mssql,mysql,opentelemetry,postgresql,predictkube,rabbitmq,temporal
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
# Time zone data comes with the tzdata package, so the base needs none.
RUN python3 -m venv /opt/jobtide \
    && /opt/jobtide/bin/pip install --no-cache-dir --constraint requirements.lock ".[$EXTRAS]" \
    && /opt/jobtide/bin/pip uninstall --yes pip

FROM $BASE
LABEL org.opencontainers.image.title=jobtide org.opencontainers.image.licenses=Apache-2.0
# Kerberos, for Kafka. Leave it empty if the base has no apt-get.
ARG SYSTEM_PACKAGES=libgssapi-krb5-2
RUN [ -z "$SYSTEM_PACKAGES" ] || { apt-get update \
    && apt-get install --yes --no-install-recommends $SYSTEM_PACKAGES \
    && rm -rf /var/lib/apt/lists; }
COPY --from=build /opt/jobtide /opt/jobtide
# The MySQL client cannot be imported by a user with no name.
ENV PATH=/opt/jobtide/bin:$PATH PYTHONUNBUFFERED=1 USER=jobtide
# By number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 6443 8080 8081 8443
ENTRYPOINT ["jobtide"]
CMD ["operator"]
