# Two replicas behind a proxy, on PostgreSQL and Dask. Put POSTGRES_PASSWORD and STUMPERY_API_KEYS
# in .env, then: docker compose -f docker-compose.cluster.yml up --build
name: stumpery-cluster

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]
  restart: unless-stopped

x-stumpery: &stumpery
  <<: *confined
  build:
    context: .
    args:
      EXTRAS: "[cluster]"
  init: true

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
  entrypoint: [entrypoint.sh, dask]
  environment: &dask-environment
    XDG_CACHE_HOME: /tmp/cache
  networks: [training]
  healthcheck:
    disable: true

services:
  proxy:
    <<: *confined
    build:
      # The image's binary asks for a capability, and cannot start without it. A copy asks for none.
      dockerfile_inline: |
        FROM caddy:2
        RUN cp /usr/bin/caddy /tmp/caddy && mv /tmp/caddy /usr/bin/caddy
    user: "10001:10001"
    environment:
      XDG_CONFIG_HOME: /tmp
      XDG_DATA_HOME: /tmp
      # Docker may pass the host's http_proxy in, which cannot reach the replicas.
      NO_PROXY: "*"
    ports:
      - "127.0.0.1:${STUMPERY_PORT:-8000}:8000"
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
    networks: [front]
    depends_on: [replica-1, replica-2]

  replica-1: *replica
  replica-2: *replica

  database:
    <<: *confined
    image: postgres:17
    user: postgres
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: stumpery
      POSTGRES_PASSWORD: *password
    volumes:
      - catalog:/var/lib/postgresql/data
    networks: [catalog]
    healthcheck:
      # Over TCP, because the server that initialises a new volume listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stumpery]
      interval: 3s
      retries: 20

  scheduler:
    <<: *dask
    command: [scheduler, --no-dashboard]
    environment:
      <<: *dask-environment
      # Otherwise Dask drops the spare copies of a table, and loses it with one worker.
      DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START: "False"

  worker:
    <<: *dask
    command: [worker, "tcp://scheduler:8786", --nthreads, "${WORKER_THREADS:-2}", --no-dashboard,
              --local-directory, /data, --preload, app.training.preload]
    environment:
      <<: *dask-environment
      DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "False"
    # On a disk, because a worker writes models and spilled data here, and tmpfs is memory.
    volumes: [/data]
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
