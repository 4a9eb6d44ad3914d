FROM python:3.13-slim
RUN pip install --no-cache-dir 'rq>=3.1,<4'
WORKDIR /app
COPY worker.py .
USER 65532
CMD ["python", "worker.py"]
