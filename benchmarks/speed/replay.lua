-- For wrk: send in turn the whole HTTP requests in a file, each ended by a NUL.
local requests, sent = {}, 0

function init(args)
  for request in io.open(args[1], "rb"):read("*a"):gmatch("%Z+") do
    requests[#requests + 1] = request
  end
  print("started")
  io.flush()
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests - errors.status, errors.status + broken, summary.duration / 1e6)
end
