# frozen_string_literal: true

# Plays Jackalope: answers one request with a description of it.
require 'bunny'
require 'timeout'

connection = Bunny.new(ARGV.fetch(0)).start
channel = connection.create_channel
requests = Queue.new
channel.queue('users.service', durable: true).subscribe(manual_ack: true) { |*request| requests << request }
delivery, request, body = Timeout.timeout(20) { requests.pop }
answer = [request.type, *request.headers.values_at('path', 'Content-Type', 'Content-Length'), body].join(' ')
headers = { 'X-AMQP-HTTP-Status' => 202, 'Content-Type' => 'text/plain', 'Set-Cookie' => "a=1\nb=2" }
channel.default_exchange.publish(answer, routing_key: request.reply_to, type: 'REPLY', headers: headers,
                                         correlation_id: request.message_id, content_type: 'text/plain')
channel.ack(delivery.delivery_tag)
connection.close
