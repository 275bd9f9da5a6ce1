# From the checkout's root: docker build -f deploy/Dockerfile -t iadg .
# This file has not been built by the project. See docs/production.md.
FROM python:3.14-slim
WORKDIR /build
COPY pyproject.toml hatch_build.py README.md LICENSE NOTICE ./
COPY src src
RUN pip install --no-cache-dir ".[serve]"

WORKDIR /
USER nobody
# An empty key stops the server, so it cannot start open when none is given.
ENV IADG_API_KEY="" IADG_CACHE=/tmp/iadg
EXPOSE 8000
ENTRYPOINT ["iadg", "serve", "--host", "0.0.0.0", "--model", "open"]
