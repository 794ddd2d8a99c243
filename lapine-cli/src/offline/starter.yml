# The message bus. The compiler, the services and `lapine provision` all read this file.

grammar:
  min_words: 2                  # keys look like `order.created`
  # verbs: [created, paid]      # if set, every event key must end with one of these

vhosts:
  /:                            # RabbitMQ's default vhost
    exchanges:
      app.events:               # a durable topic exchange
        keys:                   # code that names any other key does not compile
          order.created: A customer placed an order.
          order.paid: The payment for an order went through.
          # stock.{region}.low: A placeholder stands for one word.

    queues:
      billing.orders:
        service: billing        # its consumer; lapine adds the retry and dead queues
        bindings:
          # `*` is one word and `#` is any number. Put patterns that have them in quotes.
          app.events: [order.created, order.paid]
        # retry: [5s, 1m, 10m]  # the wait before each retry; then the message is parked
        # concurrency: 32       # handler calls at once in one process
        # timeout: 2m           # for one handler call

      # pricing.quotes: {service: pricing, serves: [price.quote]}
      # web.cache: {service: web, per_instance: true, bindings: {app.events: "order.#"}}
