# `docker compose up` serves http://127.0.0.1:8000. Any STUMPERY_* setting can go in .env.
# With no key set, read the one made at first start: docker compose exec stumpery cat /data/api-key
services:
  stumpery:
    build: .
    ports:
      - "127.0.0.1:${STUMPERY_PORT:-8000}:8000"
    env_file:
      - path: .env
        required: false
    environment:
      STUMPERY_DATA_DIR: /data
      STUMPERY_API_KEYS: ${STUMPERY_API_KEYS:-}
      STUMPERY_READ_KEYS: ${STUMPERY_READ_KEYS:-}
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: ["/tmp:mode=1777"]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  data:
