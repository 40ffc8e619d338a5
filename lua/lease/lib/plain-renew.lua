-- Brings plainRenew, a shortcut for the usual renewal, which a client may send
-- by the hundred thousand. The tests hold it to the same results as the general way.

-- include clock, expiry

local plainNow, plainNowText = math.floor(nowMicros / 1000), string.sub(nowMicrosText, 1, -4)
local plainExpiry = keyExpiry(plainNow, 0)

-- plainRenew extends a live lease that has no flag set (see sole.lua), unless its
-- start or token is ahead of the clock. Otherwise it returns nil, as it does if Redis refuses the write.
local function plainRenew(key, id, token)
  local state, head = redis.call('HGET', key, 's'), '1h--- ' .. id .. ' ' .. token .. ' '
  if not state or string.find(state, head, 1, true) ~= 1 then return nil end
  local ttl, delay, since = string.match(state, '^(%d+) (%d+) (%d+)$', #head + 1)
  if not ttl then return nil end
  since = since + 0
  if since > plainNow or plainNow >= since + ttl or token / 1000 >= since + 1 then return nil end
  if redis.pcall('HSET', key, 's', head .. ttl .. ' ' .. delay .. ' ' .. plainNowText) ~= 0 then return nil end
  if keyExpiry(since, 0) < plainExpiry then expireOrUndo(key, plainExpiry, state) end
  return 'renewed'
end
