# Manyarm on PostgreSQL and Redis. Copy example.env to .env first; see docs/operations.md.
name: manyarm

x-manyarm: &manyarm
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  env_file: .env
  environment:
    DATABASE_URL: postgres://manyarm:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/manyarm
    CELERY_BROKER_URL: redis://redis:6379/0
    MANYARM_SECRET_KEY: ${MANYARM_SECRET_KEY:?set it in deploy/.env}
    MANYARM_URL: ${MANYARM_URL:?set it in deploy/.env}
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  web:
    <<: *manyarm
    command: serve --only web --host 0.0.0.0 --web-processes 2
    ports: ["127.0.0.1:8000:8000"] # for a proxy on this host that adds TLS
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      start_period: 60s

  worker:
    <<: *manyarm
    command: serve --only worker

  scheduler:
    <<: *manyarm
    command: serve --only scheduler

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: manyarm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while it first sets itself up, it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, manyarm]
      interval: 5s
      start_period: 30s

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing here needs to last: the database records the work.
    command: [redis-server, --save, ""]

volumes:
  postgres:
