# Build from the repository's root: docker build -f deploy/Dockerfile -t clawboard .
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# pg_dump is for backups. The rest lets tasks run under bubblewrap where no Docker engine is offered.
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client bubblewrap python3 python3-pil \
        python3-matplotlib ffmpeg poppler-utils chromium fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir -c /source/requirements-dev.txt "/source[postgres,s3]" \
    && useradd --create-home --uid 1000 clawboard \
    && install -d -o clawboard /data

USER clawboard
ENV CLAWBOARD_HOME=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["clawboard"]
CMD ["start", "--host", "0.0.0.0"]
