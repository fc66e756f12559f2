# Two replicas behind a proxy, on PostgreSQL and Dask. Put POSTGRES_PASSWORD and STUMPERY_API_KEYS
# in .env, then: docker compose -f docker-compose.cluster.yml up --build
name: stumpery-cluster

x-stumpery: &stumpery
  build:
    context: .
    args:
      EXTRAS: "[cluster]"
  init: true
  restart: unless-stopped

x-replica: &replica
  <<: *stumpery
  env_file:
    - path: .env
      required: false
  environment:
    STUMPERY_DATA_DIR: /data
    STUMPERY_API_KEYS: ${STUMPERY_API_KEYS:?set it in .env, for example from openssl rand -hex 24}
    STUMPERY_READ_KEYS: ${STUMPERY_READ_KEYS:-}
    STUMPERY_DATABASE_URL: postgresql://stumpery@database/stumpery
    STUMPERY_DASK_SCHEDULER: tcp://scheduler:8786
    # Outside the URL, a password needs no escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, for example from openssl rand -hex 24}
  volumes:
    - data:/data
  networks: [front, catalog, training]
  stop_grace_period: 30s
  depends_on:
    database:
      condition: service_healthy
    scheduler:
      condition: service_started

# Dask runs any code that it is sent, so only the replicas can reach its network.
x-dask: &dask
  <<: *stumpery
  entrypoint: [dask]
  networks: [training]
  healthcheck:
    disable: true

services:
  proxy:
    image: caddy:2
    ports:
      - "127.0.0.1:${STUMPERY_PORT:-8000}:8000"
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
    networks: [front]
    restart: unless-stopped
    depends_on: [replica-1, replica-2]

  replica-1: *replica
  replica-2: *replica

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: stumpery
      POSTGRES_PASSWORD: *password
    volumes:
      - catalog:/var/lib/postgresql/data
    networks: [catalog]
    restart: unless-stopped
    healthcheck:
      # Over TCP, because the server that initialises a new volume listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stumpery]
      interval: 3s
      retries: 20

  scheduler:
    <<: *dask
    command: [scheduler, --no-dashboard]
    environment:
      # Otherwise Dask drops the spare copies of a table, and loses it with one worker.
      DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START: "False"

  worker:
    <<: *dask
    command: [worker, "tcp://scheduler:8786", --nthreads, "${WORKER_THREADS:-2}", --no-dashboard,
              --preload, app.training.preload]
    deploy:
      replicas: ${WORKERS:-2}
    depends_on: [scheduler]

networks:
  front:
  catalog:
    internal: true
  training:
    internal: true

volumes:
  data:
  catalog:
