# frozen_string_literal: true

# Plays rack-amqp-client: sends one request, and prints the reply.
require 'bunny'
require 'timeout'

connection = Bunny.new(ARGV.fetch(0)).start
channel = connection.create_channel
replies = Queue.new
inbox = channel.queue('', exclusive: true)
inbox.subscribe { |_, properties, body| replies << [properties, body] }
body = 'héllo'
headers = { 'path' => '/echo/x?a=1?2', 'Content-Type' => 'text/plain', 'Content-Length' => body.length,
            'Authorization' => 'Bearer t' }
channel.default_exchange.publish(body, routing_key: 'users.service', type: 'POST', message_id: '1',
                                       reply_to: inbox.name, headers: headers)
properties, answer = Timeout.timeout(20) { replies.pop }
puts [properties.type, properties.correlation_id, properties.content_type].join(' ')
puts properties.headers.values_at('X-AMQP-HTTP-Status', 'Content-Type', 'Set-Cookie').inspect
puts answer
connection.close
