# docker-compose up                            learn the three demonstration worlds
# STEPWIRE_AT=HOST:PORT docker-compose up      learn on an environment service of your own
#
# This file suits Compose 1.29 and 2. docs/operating.md lists its variables.

x-service: &service
  build:
    context: .
    args:
      BASE_IMAGE: ${STEPWIRE_BASE_IMAGE:-python:3.12-slim}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12

services:
  environment:
    <<: *service
    command: [serve, --listen, "0.0.0.0:50051"]
    ports: ["127.0.0.1:${STEPWIRE_PORT:-}:50051"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, stepwire.health, "127.0.0.1:50051"]

  agent:
    <<: *service
    entrypoint: [python, -m, agent_service.demo]
    command: [--at, "${STEPWIRE_AT:-environment:50051}"]
    depends_on:
      environment: {condition: service_healthy}
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["runs:/data"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, stepwire.health, "${STEPWIRE_AT:-environment:50051}"]

volumes:
  runs:
