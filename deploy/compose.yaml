# Copy example.env to .env and fill it in. Add `--profile gpu` for the GPU worker.
name: gametrics

x-gametrics: &gametrics
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  environment:
    GAMETRICS_DATABASE_URL: postgresql://gametrics:${POSTGRES_PASSWORD:?Set it in .env}@postgres/gametrics
    GAMETRICS_BROKER_URL: redis://redis:6379/0
    GAMETRICS_PUBLIC_URL: ${GAMETRICS_PUBLIC_URL:?Set it in .env}
    GAMETRICS_PROXIES: "1"
    GAMETRICS_TIME_ZONE: ${GAMETRICS_TIME_ZONE:?Set it in .env}
    GAMETRICS_NIGHT: ${GAMETRICS_NIGHT:-}
    GAMETRICS_SMTP_URL: ${GAMETRICS_SMTP_URL:-}
    GAMETRICS_MAIL_FROM: ${GAMETRICS_MAIL_FROM:-}
  volumes:
    - data:/data
    - ${SCANS:?Set it in .env}:/scans:ro

services:
  web:
    <<: *gametrics
    command: [web]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 30s
      start_period: 30s

  scheduler:
    <<: *gametrics
    command: [scheduler]

  worker:
    <<: *gametrics
    command: [worker]

  gpu-worker:
    <<: *gametrics
    profiles: [gpu]
    command: [worker, --queue=slides, --queue=training, --processes=2]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gametrics
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gametrics]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # the broker holds nothing that must be kept

  proxy:
    image: nginx:stable
    restart: unless-stopped
    depends_on:
      web: {condition: service_started, restart: true}
    ports: ["80:80", "443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ${TLS_FOLDER:?Set it in .env}:/etc/gametrics/tls:ro

volumes:
  data:
  database:
