FROM python:3.13-slim
RUN pip install --no-cache-dir 'celery[redis]>=5.7,<6'
WORKDIR /app
COPY worker.py .
USER 65532
CMD ["python", "worker.py"]
