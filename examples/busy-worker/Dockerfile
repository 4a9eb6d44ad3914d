ARG BASE=python:3.13-slim
FROM $BASE
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir 'redis>=8,<9'
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /app
COPY worker.py .
USER 65532
CMD ["python", "worker.py"]
