-- Brings readEnded and writeEnded: how waiters learn that they need not wait out a holder
-- whose record, or whose renewals, Redis may have lost (L5).
--
--   e  "ID TOKEN AT": the last exclusive lease that was renewed or released on a new server, or
--      was released when the record did not have it; the highest such token of the last 30 s, leaving
--      out any that the record had already passed; and when that was

-- include digits, rules

-- readEnded takes the field, and returns its id and token, and how long ago it was written.
local function readEnded(field)
  local id, token, at = string.match(field or '- 0 0', '^(%S+) (%d+) (%d+)$')
  return id, token + 0, math.min(nowMillis - at, 86400000)
end

local function writeEnded(key, id, token)
  local _, highest, ago = readEnded(redis.call('HGET', key, 'e'))
  redis.call('HSET', key, 'e', id .. ' ' .. digits(math.max(ago < 30000 and highest or 0, token)) .. ' ' .. digits(nowMillis))
end
