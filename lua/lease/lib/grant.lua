-- Brings granter, the general way of the script grant.lua. It takes that script's
-- shared arguments, and returns a function of (key, id).

local function granter(ttl, delay, owner, place, tokens, minToken, label, seen, limit, hold)
  -- include rules, holder, line, turns, visit, status

  local cohort, period, channel = string.match(place, '^(%+?)(%d+) (.*)$')
  local request = { ttl = ttl + 0, delay = delay + 0, owner = owner, channel = channel, tokens = 'clock', minToken = 0, label = '', limit = 1 }
  request.cohort = cohort == '+'
  if tokens then request.tokens, request.minToken, request.label, request.limit = tokens, minToken + 0, label, limit + 0 end
  seen, hold = seen or '', (hold or 0) + 0

  return function(key, id)
    local record = readRecord(key)
    if not isAsSeen(record, seen) then return sighting('absent', record) end
    local again = collect(record, id, hold) -- a resend
    if again then return again end
    if hasPlace(record, id) then -- a resend too
      keepPlace(record, id, newHeartbeat(period, 0, channel))
      return visit(record, id, hold)
    end

    request.id = id
    local movement = moveLine(record, handOff)
    if movement == CLEAR and admits(record, request.limit) then
      return granted(record, grantTo(record, request, HELD, nowMillis + request.ttl, hold))
    end
    if period == '0' then
      return (movement == UNFINISHED or settling and admits(record, request.limit)) and 'unfinished' or status(record)
    end
    joinLine(record, request, newHeartbeat(period, 0, channel))
    return sighting('waiting', record, movement)
  end
end
