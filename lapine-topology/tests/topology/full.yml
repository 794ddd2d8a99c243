grammar:
  style: any
  min_words: 1
  max_words: 4
  verbs: [created, low]

vhosts:
  shop:
    exchanges:
      events:
        keys:
          order.created: An order was placed.
          stock.{region}.low:
        arguments: {alternate-exchange: spare}
        allow: [unsubscribed_key]
      spare:
        type: headers
        durable: false
        auto_delete: true
        internal: true
        bindings:
          events: "order.*"
    queues:
      billing:
        service: billing
        type: classic
        retry: [90s, 1h]
        concurrency: 4
        prefetch: 5
        timeout: 3s
        renamed_from: invoices
        allow: [dead-binding]
        bindings:
          events: [order.created, "stock.*.low"]
      audit:
        durable: false
        auto_delete: true
        arguments: {x-max-length: 10}
        bindings:
          spare:
            - key: ""
              arguments: {x-match: all, size: 3}
      quotes: {service: pricing, serves: [price.quote]}
      users: {service: users, serves: http}
      cache: {service: web, per_instance: true, bindings: {events: "#"}}
    policies:
      limits: {pattern: "^audit$", apply_to: queues, priority: 2, definition: {max-length: 5}}
    permissions:
      billing: {configure: "^$", write: ".*", read: "^billing"}
    delete_queues: [old]
