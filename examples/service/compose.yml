# A server and two workers on PostgreSQL, for repositories whose own workflows build.
#
# Save the App's key as app.pem beside this file, and set the required variables in .env. Then run
# `docker compose up --build`, and put a proxy that speaks HTTPS in front of port 8080.
name: kernelbot

x-kernelbot: &kernelbot
  build:
    context: ../..
    args:
      KERNELBOT_EXTRA: service
  init: true
  restart: unless-stopped
  secrets: [app-key]
  depends_on:
    database:
      condition: service_healthy

x-environment: &environment
  KERNELBOT_APP_ID: ${KERNELBOT_APP_ID:?}
  KERNELBOT_PRIVATE_KEY_FILE: /run/secrets/app-key
  KERNELBOT_DATABASE_URL: postgresql://kernelbot@database/kernelbot
  KERNELBOT_API_URL: ${KERNELBOT_API_URL:-}
  KERNELBOT_PUBLIC_URL: ${KERNELBOT_PUBLIC_URL:-}
  PGPASSWORD: ${POSTGRES_PASSWORD:?}

services:
  server:
    <<: *kernelbot
    command: [serve, --host=0.0.0.0, --no-worker]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *environment
      KERNELBOT_WEBHOOK_SECRET: ${KERNELBOT_WEBHOOK_SECRET:?}
      KERNELBOT_CLIENT_ID: ${KERNELBOT_CLIENT_ID:-}
      KERNELBOT_CLIENT_SECRET: ${KERNELBOT_CLIENT_SECRET:-}

  worker:
    <<: *kernelbot
    command: [worker, --builds=0] # A build in this container could read the App's key.
    environment: *environment
    deploy:
      replicas: 2

  database:
    image: docker.io/library/postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: kernelbot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kernelbot]
      interval: 5s

secrets:
  app-key:
    file: app.pem

volumes:
  database:
