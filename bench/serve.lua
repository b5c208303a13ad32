-- wrk's script for serve.py. Its arguments are a route, a file of bodies, a seed and a pause.
--   rank: the service names the events.
--   mixed: the client names them at random, as with UUIDs, and rewards a tenth of them.
-- The pause is the mean number of milliseconds between an answer and the next request.

local route, pause, bodies, requests, ranked = nil, 0, {}, {}, {}
local headers = { ["Content-Type"] = "application/json" }
local prefix = "/personalizer/v1.0"
local lag = 200 -- A reward is sent this many requests after its event.
local sent, owed = 0, nil

function init(args)
  route, pause = args[1], tonumber(args[4])
  math.randomseed(tonumber(args[3]))
  for body in io.lines(args[2]) do
    table.insert(bodies, body:sub(2))
    table.insert(requests, wrk.format("POST", prefix .. "/rank", headers, body))
  end
  if pause > 0 then lag = 5 end
end

-- wrk has no such rate limit of its own.
function delay()
  return pause * (0.5 + math.random())
end
if os.getenv("LMCTS_BENCH_UNPACED") then delay = nil end

function request()
  if owed then
    local path = prefix .. "/events/" .. owed .. "/reward"
    owed = nil
    return wrk.format("POST", path, headers, '{"value":1}')
  end
  sent = sent + 1
  if route ~= "mixed" then return requests[sent % #requests + 1] end
  local id = string.format("%08x%08x%016x", math.random(2 ^ 30), math.random(2 ^ 30), sent)
  if math.random() < 0.1 then owed = ranked[sent % lag] end
  ranked[sent % lag] = id
  local body = '{"eventId":"' .. id .. '",' .. bodies[sent % #bodies + 1]
  return wrk.format("POST", prefix .. "/rank", headers, body)
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(string.format("%d %f %f %f %d", summary.requests, summary.duration / 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, errors))
end
