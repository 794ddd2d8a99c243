# A broker for development, at lapine's default address: docker compose up --wait
# It accepts guest/guest, so its ports are bound to loopback.
services:
  rabbitmq:
    image: rabbitmq:4.2-management
    # RabbitMQ files its data under the host's name.
    hostname: rabbitmq
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    volumes:
      - data:/var/lib/rabbitmq
    healthcheck:
      # Not rabbitmq-diagnostics: run as root during start-up, it writes a cookie that the broker cannot read.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 2s
      retries: 60

volumes:
  data:
