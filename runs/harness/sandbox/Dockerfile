ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      chromium ffmpeg fonts-dejavu-core fonts-noto-cjk jq poppler-utils procps python-is-python3 \
      python3 python3-matplotlib python3-numpy python3-pil python3-pip sqlite3 \
 && rm -rf /var/lib/apt/lists/* \
 && fc-cache --force \
 && useradd --uid 1000 --home-dir /tmp --shell /bin/bash agent

# Verifiers of the official benchmark use Playwright. It is linked to Debian's Chromium, so that one browser
# renders all pages. The error of a failed launch contains the path where Playwright expects its browser.
ENV PLAYWRIGHT_BROWSERS_PATH=/opt/playwright
RUN pip install --no-cache-dir --break-system-packages playwright \
 && launch='from playwright.sync_api import sync_playwright as s; p = s().start(); p.chromium.launch().close(); p.stop()' \
 && expected=$(python -c "$launch" 2>&1 | grep -o -m 1 '/opt/playwright/[^ ]*') \
 && mkdir -p "$(dirname "$expected")" \
 && ln -s /usr/bin/chromium "$expected" \
 && python -c "$launch"

USER agent
