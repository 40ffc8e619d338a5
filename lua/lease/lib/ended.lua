-- Brings readEnded and writeEnded: how waiters learn that they need not wait out a holder
-- whose record Redis lost (L5).
--
--   e  "ID TOKEN": the last exclusive lease that was released or taken back when the record
--      did not have it, and the highest token of those that the record had never reached

-- include digits

local function readEnded(key)
  local id, token = string.match(redis.call('HGET', key, 'e') or '- 0', '^(%S+) (%d+)$')
  return id, token + 0
end

local function writeEnded(key, id, token)
  local _, highest = readEnded(key)
  redis.call('HSET', key, 'e', id .. ' ' .. digits(math.max(highest, token)))
end
