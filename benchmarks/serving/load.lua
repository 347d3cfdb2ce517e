-- Sends exactly `count` requests, with each @ in the path and body replaced by a new number.
local count, started, answered, failed, number = 0, 0, 0, 0, 0
local prefix, path, parts

function init(args)
  count, prefix, path = tonumber(args[1]), args[2], args[3]
  if args[4] then
    wrk.method, parts = "POST", {}
    for part in (io.open(args[4]):read("*a") .. "@"):gmatch("([^@]*)@") do
      parts[#parts + 1] = part
    end
  end
end

function delay()
  started = started + 1
  return started <= count and 0 or 1000000
end

function request()
  number = number + 1
  -- Scattered like real ids, since ascending ones would flatter every index.
  local id = string.format("%08x-%s", number * 2654435761 % 4294967296, prefix)
  return wrk.format(nil, (path:gsub("@", id)), nil, parts and table.concat(parts, id))
end

function response(status)
  answered = answered + 1
  if status >= 300 then failed = failed + 1 end
  if answered == count then
    print("finished " .. failed)
    io.flush()
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("summary %d %d %d", summary.requests - errors.status,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(99)))
end
