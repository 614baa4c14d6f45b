# Three nodes on PostgreSQL, which share their keys and bundles through one volume. Beside this file, put
# POSTGRES_PASSWORD in .env, and `database = { env = "DATABASE_URL" }` in postroom.toml.
services:
  postroom:
    extends: {file: compose.yaml, service: postroom}
    deploy: {replicas: 3}
    ports: !override ["127.0.0.1:8001-8003:8000"]
    environment:
      DATABASE_URL: postgres://postroom@postgres/postroom?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: postroom
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postroom]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data

volumes:
  data:
  postgres:
