# `add COUNT DELAY` queues jobs that never end, and `fail` one that raises.
# `work COUNT QUEUE...` takes that many at a time.
require "sidekiq"

class Hold
  include Sidekiq::Job
  sidekiq_options queue: ENV["QUEUE"]

  def perform(fails = false)
    fails ? raise("failed") : sleep
  end
end

verb, count, *rest = ARGV
case verb
when "add" then count.to_i.times { Hold.perform_in(rest[0].to_f) }
when "fail" then Hold.perform_async(true)
when "work"
  require "sidekiq/cli"
  require "sidekiq/launcher"
  # Otherwise every heartbeat, and the first look at the schedule, would take many seconds.
  Sidekiq::Launcher.send(:remove_const, :BEAT_PAUSE)
  Sidekiq::Launcher::BEAT_PAUSE = 0.1
  Sidekiq::Scheduled::Poller.prepend(Module.new { def initial_wait; end })
  $LOADED_FEATURES << File.expand_path(__FILE__)
  queues = [ENV["QUEUE"], *rest].flat_map { |name| ["-q", name] }
  Sidekiq::CLI.instance.parse(["-r", File.expand_path(__FILE__), "-c", count, *queues])
  Sidekiq::CLI.instance.run
end
