# frozen_string_literal: true

# Plays the lapine gem: it declares as the gem does, prints one message from the queue that it
# shares, and publishes an order with the gem's three properties.
require 'bunny'

connection = Bunny.new(ARGV.fetch(0)).start
channel = connection.create_channel
exchange = channel.topic('shop.events', durable: true)
queue = channel.queue('billing.orders', durable: true)
queue.bind(exchange, routing_key: 'order.created')
_, properties, body = queue.pop
puts "#{properties.content_type} #{body}"
channel.confirm_select
exchange.publish('{"id":8}', routing_key: 'order.created', persistent: true)
abort 'not confirmed' unless channel.wait_for_confirms
connection.close
