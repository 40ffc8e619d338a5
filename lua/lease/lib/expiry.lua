-- Brings keyExpiry and expireOrUndo. The times in a record decide everything:
-- key expiry only collects garbage.

local SHORT_LIFE = 40000 -- a TTL and takeover delay

-- Every writer keeps this invariant: a key's expiry is no earlier than keyExpiry
-- of the state that it holds. So a writer can tell from the old state and the new
-- whether the expiry must move, and need not ask Redis.
--
-- A key outlasts a lease that starts at `from` by 10 s or more, and a short
-- one's start by up to a minute, to refuse late requests and carry the counter
-- over a step of the clock. It moves in steps of 10 s, so most writes leave it.
local function keyExpiry(from, life)
  return from - from % 10000 + 20000 + (life > SHORT_LIFE and math.ceil(life / 10000) * 10000 or SHORT_LIFE)
end

-- expireOrUndo follows a write of the state. If Redis refuses, as for want of a
-- right, it puts the earlier state back: the key could go too soon, or never.
local function expireOrUndo(key, expiry, earlierState)
  local reply
  if expiry == math.huge then
    reply = redis.pcall('PERSIST', key)
  else
    reply = redis.pcall('PEXPIREAT', key, string.format('%d0000', expiry / 10000))
  end
  if type(reply) == 'number' then return end
  if earlierState then
    redis.call('HSET', key, 's', earlierState)
  else
    redis.call('HDEL', key, 's', 'n', 'f', 'o', 'e')
  end
  error(reply and reply.err or 'Redis refused to set the expiry of the key', 0)
end
