-- Sends the reviews in a file, one a line, round and round.
local requests, turn = {}, 0

function init(args)
  for review in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, review)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  io.write(string.format("\nRESULT %f %f %d\n", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, failed))
end
