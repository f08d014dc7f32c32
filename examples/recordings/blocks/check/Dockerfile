FROM python:3.12-slim
WORKDIR /app
COPY check.py ./
ENTRYPOINT ["python3", "-u", "check.py"]
