# docker build --tag holdgate .
# docker run -p 4000:4000 -p 127.0.0.1:4001:4001 --env-file holdgate.env --stop-timeout 300 \
#   -v ./holdgate.toml:/etc/holdgate/holdgate.toml:ro -v holdgate:/var/lib/holdgate holdgate
#
# Both listeners are off loopback, so the file needs a [keys.NAME] table and the environment
# HOLDGATE_ADMIN_TOKEN. The stop timeout lets open streams end.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --bin holdgate

FROM debian:bookworm-slim
RUN groupadd --gid 10001 holdgate \
    && useradd --no-log-init --uid 10001 --gid holdgate --home-dir /var/lib/holdgate holdgate \
    && install --directory --owner holdgate --group holdgate --mode 700 /var/lib/holdgate
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/dist/holdgate /usr/local/bin/
COPY LICENSE NOTICE /usr/share/doc/holdgate/
COPY pricing/NOTICE /usr/share/doc/holdgate/pricing/

# Numeric, so that an orchestrator can tell that it is not root.
USER 10001:10001
# Commands run with `docker exec` find holdgate.toml here.
WORKDIR /etc/holdgate
VOLUME /var/lib/holdgate
EXPOSE 4000 4001
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["holdgate", "health", "--admin", "http://127.0.0.1:4001"]
ENTRYPOINT ["holdgate"]
CMD ["serve", "--config", "/etc/holdgate/holdgate.toml", "--data-dir", "/var/lib/holdgate", \
    "--listen", "0.0.0.0:4000", "--admin", "0.0.0.0:4001"]
