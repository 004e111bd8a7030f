# From the repository's root: docker build -f infra/Dockerfile .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/rollscope \
    && /opt/rollscope/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[server]"

FROM python:3.11-slim
COPY --from=build /opt/rollscope /opt/rollscope
ENV PATH=/opt/rollscope/bin:$PATH
RUN useradd --create-home rollscope
USER rollscope
EXPOSE 8700
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/api/v1/health', timeout=5)"]
ENTRYPOINT ["rollscope"]
