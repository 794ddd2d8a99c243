# frozen_string_literal: true

# Publishes what AMQP allows and a strict parser does not, and then an ordinary message.
require 'bunny'

connection = Bunny.new(ARGV.fetch(0)).start
channel = connection.create_channel
channel.confirm_select
deep = (1..100).reduce('bottom') { |inner, _| { 'n' => inner } }
channel.basic_publish('key', 'legacy', "caf\xE9".b)
channel.basic_publish('id', 'legacy', '', message_id: "\xFF\x00\xFE".b, correlation_id: "\xFF".b * 255, type: "\xE9".b)
channel.basic_publish('name', 'legacy', '', headers: { "caf\xE9".b => 1 })
channel.basic_publish('deep', 'legacy', '', headers: { 'deep' => deep })
channel.basic_publish('ordinary', 'legacy', '')
abort 'not confirmed' unless channel.wait_for_confirms
connection.close
