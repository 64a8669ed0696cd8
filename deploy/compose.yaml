# Set POSTGRES_PASSWORD (letters and digits) in deploy/.env, and the *_API_KEY variables in deploy/keys.env.
x-clawboard: &clawboard
  image: clawboard
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://clawboard:${POSTGRES_PASSWORD:?set it in deploy/.env}@database/clawboard
    CLAWBOARD_HOST: ${CLAWBOARD_HOST:-}
  volumes: ["data:/data"]
  depends_on:
    database: {condition: service_healthy}

services:
  site:
    <<: *clawboard
    command: [start, --host, 0.0.0.0, --no-workers]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/')"]

  worker:
    <<: *clawboard
    command: [worker]
    env_file:
      - {path: keys.env, required: false}

  database:
    # The same major version as the pg_dump in Clawboard's image.
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: clawboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, clawboard]
      interval: 2s
      retries: 30

volumes:
  data:
  database:
