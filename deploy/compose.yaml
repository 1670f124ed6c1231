# A farm on one host.
#
#   export REDIS_PASSWORD=$(openssl rand -hex 24) WORKER_CPUS=1-3
#   docker compose up --detach --build
#   docker compose run --rm cli backend --regex '^test_cc_gemm' --mode benchmark

name: onnx-light

x-member: &member
  image: onnx-light-farm:0.1.0
  # Never a stranger's image of that name: `worker` builds it for all.
  pull_policy: never
  init: true
  environment:
    ONNX_LIGHT_BROKER: "redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD}@redis:6379/0"
  depends_on:
    redis:
      condition: service_healthy
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *member
  command: [worker, --threads, "${WORKER_THREADS:-1}"]
  restart: unless-stopped
  # Long enough for the task in hand.
  stop_grace_period: 2m
  # With shared locks, containers whose cpusets overlap, as with --scale, take turns on a core.
  volumes: ["locks:/var/lib/onnx-light/locks"]

services:
  # No port is published: only the services of this file reach it.
  redis:
    image: redis:7-alpine
    # Runs keep the results, so Redis needs no disk. Users' files pass through its memory.
    command:
      - redis-server
      - --requirepass
      - "${REDIS_PASSWORD:?set REDIS_PASSWORD}"
      - --save
      - ""
      - --maxmemory
      - "${REDIS_MEMORY:-4gb}"
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD:?set REDIS_PASSWORD}"
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 10s
    cpuset: "${HOUSEKEEPING_CPUS:-0}"
    restart: unless-stopped

  worker:
    <<: *worker
    build: ..
    cpuset: "${WORKER_CPUS:-1}"

  # A second descriptor: docker compose --profile baseline up --detach
  worker-baseline:
    <<: *worker
    profiles: [baseline]
    command: [worker, --threads, "${WORKER_THREADS:-1}", --isa, baseline]
    cpuset: "${BASELINE_CPUS:-1}"

  cli:
    <<: *member
    profiles: [cli]
    command: [workers]
    cpuset: "${HOUSEKEEPING_CPUS:-0}"
    # Stored runs, and the files of --output.
    volumes: ["runs:/var/lib/onnx-light/state"]

volumes:
  locks:
  runs:
