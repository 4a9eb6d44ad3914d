FROM node:22-slim
WORKDIR /app
RUN npm install --ignore-scripts bullmq@6 ioredis@5
COPY worker.js .
USER 65532
CMD ["node", "worker.js"]
