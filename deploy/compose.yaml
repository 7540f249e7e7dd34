# Two replicas on one PostgreSQL. docs/deployment.md says how to run them.
#
# POSTGRES_PASSWORD goes into a URL, so make it of letters and digits.

name: holdgate

x-replica: &replica
  build: ..
  restart: unless-stopped
  # Longer than `server.drain_timeout`, so that open streams end and the spool is sent.
  stop_grace_period: 330s
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    DATABASE_URL: postgres://holdgate:${POSTGRES_PASSWORD:?}@postgres/holdgate
    HOLDGATE_ADMIN_TOKEN: ${HOLDGATE_ADMIN_TOKEN:?}
    APP_KEY: ${APP_KEY:?}
    OPENAI_API_KEY: ${OPENAI_API_KEY:?}
  volumes:
    - ./holdgate.toml:/etc/holdgate/holdgate.toml:ro
    # Each replica takes a numbered folder of its own in it.
    - holdgate:/var/lib/holdgate

services:
  replica-1:
    <<: *replica
    ports: ["127.0.0.1:4000:4000", "127.0.0.1:4001:4001"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:4010:4000", "127.0.0.1:4011:4001"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: holdgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, holdgate]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql

volumes:
  holdgate:
  postgres:
