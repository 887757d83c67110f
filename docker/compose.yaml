# One broker and any number of workers, on one machine. See README.md.
name: foldbox

# A worker advertises its container's own address, and gets a volume of its own at /data.
x-worker: &worker
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    FOLDBOX_BROKERS: kafka:19092
    FOLDBOX_TOKEN: ${FOLDBOX_TOKEN:?set it to a long random secret, which will have admin rights}
  depends_on:
    kafka:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Only one container can hold a port of the host. This is a worker like the others, and like
  # them it passes each request on to whichever owns the key.
  gateway:
    <<: *worker
    ports: ["127.0.0.1:8080:8080"]

  worker: *worker

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LISTENERS: NETWORK://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Kafka's own topics ask for three brokers unless told otherwise.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # With no replica to recover from, a write must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  kafka:
