# docs/deployment.md has the three commands that start this.
name: treegraft

x-password: &password "${POSTGRES_PASSWORD:?choose a password and put it in .env}"

x-treegraft: &treegraft
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s  # longer than TREEGRAFT_DRAIN_SECONDS
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    TREEGRAFT_DATABASE_URL: postgresql://treegraft@database/treegraft
    PGPASSWORD: *password
  depends_on:
    database:
      condition: service_healthy

services:
  api:
    <<: *treegraft
    command: [serve, --host, 0.0.0.0, --no-worker, --processes, "${API_PROCESSES:-1}"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]

  worker:
    <<: *treegraft
    command: [worker]
    healthcheck:
      disable: true  # It has no port. Watch the metric treegraft_workers instead.

  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: treegraft
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --no-locale  # so that names sort as they do in SQLite
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Check over TCP, since the temporary server that initialises a new volume answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, treegraft]
      interval: 2s
      retries: 60

volumes:
  database:
