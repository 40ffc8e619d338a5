-- Brings plainGranter, for a shortcut that costs a third of grant's general way.
-- The tests hold both ways to one model.

-- include clock, expiry

-- plainGranter returns nil if these terms need a flag in the state (see sole.lua), or
-- the server is settling.
-- Otherwise it returns a function that takes a name which is new, or released with
-- no flag set, if that makes its token the time. For any other name that returns nil.
local function plainGranter(ttl, delay, owner)
  if ttl + delay > SHORT_LIFE or nowMicros < 1e15 or string.find(conditions, '[ps]') then return nil end
  local terms = ' ' .. nowMicrosText .. ' ' .. ttl .. ' ' .. delay .. ' ' .. string.sub(nowMicrosText, 1, -4)
  local expiry = keyExpiry(nowMicros / 1000, 0)

  return function(key, id)
    local state = redis.call('HGET', key, 's')
    local last, step = 0, nowMicrosText
    if state then
      local lastId, lastToken = string.match(state, '^1f%-%-%- (%S+) (%d+)')
      if not lastId or lastId == id then return nil end
      last = lastToken + 0
      if last >= nowMicros or nowMicros - last >= 2 ^ 31 then return nil end -- too much for %d
      step = string.format('%d', nowMicros - last)
    end

    local token = redis.call('HINCRBY', key, 'n', step)
    if token ~= nowMicros then -- the counter was not the last token
      redis.call('HINCRBY', key, 'n', '-' .. step)
      return nil
    end
    if type(redis.pcall('HSET', key, 's', '1h--- ' .. id .. terms, 'o', owner)) ~= 'number' then return nil end
    if keyExpiry(last / 1000, 0) < expiry then expireOrUndo(key, expiry, state) end
    return token
  end
end
