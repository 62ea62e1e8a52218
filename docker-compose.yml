# docker-compose up                            both services, and three worlds being learned
# STEPWIRE_AT=HOST:PORT docker-compose up      learn on an environment service of your own
#
# This file suits Compose 1.29 and 2. docs/operating.md lists its variables.

x-service: &service
  build:
    context: .
    args:
      BASE_IMAGE: ${STEPWIRE_BASE_IMAGE:-python:3.12-slim}
  init: true
  restart: on-failure
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The first service to start makes the token. It goes in clear on Compose's own network alone.
  environment:
    STEPWIRE_TOKEN: ${STEPWIRE_TOKEN:-}
    STEPWIRE_TOKEN_FILE: /secrets/token
    STEPWIRE_TRUSTED_HOSTS: 0.0.0.0,environment,agent,${STEPWIRE_TRUSTED_HOSTS:-}
    STEPWIRE_LOG: ${STEPWIRE_LOG:-}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12

services:
  environment:
    <<: *service
    command: [serve, --listen, "0.0.0.0:50051", --metrics, "0.0.0.0:9100"]
    ports: ["127.0.0.1:${STEPWIRE_PORT:-}:50051"]
    volumes: ["secrets:/secrets", "state:/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, stepwire.health, "127.0.0.1:50051"]

  agent:
    <<: *service
    command:
      - agent
      - --listen=0.0.0.0:50052
      - --http=0.0.0.0:8080
      - --page-at=127.0.0.1:${STEPWIRE_PAGE_PORT:-8080}
      - --data=/data/runs
      - --at=${STEPWIRE_AT:-environment:50051}
      - --demo
    depends_on:
      environment: {condition: service_healthy}
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports:
      - "127.0.0.1:${STEPWIRE_PAGE_PORT:-8080}:8080"
      - "127.0.0.1:${STEPWIRE_AGENT_PORT:-50052}:50052"
    volumes: ["runs:/data", "secrets:/secrets"]
    stop_grace_period: 20s
    healthcheck:
      <<: *health
      test: [CMD, python, -m, stepwire.health, "127.0.0.1:50052"]

volumes:
  runs:
  secrets:
  state:
