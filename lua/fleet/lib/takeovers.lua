-- Brings newPace, mayTakeOver, chargeTakeover and deferTakeover.
--
-- The header's TURN is a token bucket, and alone limits takeovers. A name that
-- finds it empty goes back in the schedule, so it holds no slot and no lease. The
-- field "deferred" of the key worked spaces such names out, so that each is likely
-- to find a token at its next try.

-- include digits, schedule

local SLACK = 1.05 -- for a try that comes a little late
local QUIET = 1000000

-- cost is the time that one takeover uses up. A burst is one second's worth.
local function newPace(key, cost)
  return { key = key, cost = tonumber(cost), burst = math.max(0, 1000000 - cost) }
end

local function mayTakeOver(set, pace)
  return set.turn - pace.burst <= set.now
end

local function chargeTakeover(set, pace)
  if set.turn + pace.cost + QUIET < set.now then -- the deferred names have gone some other way
    redis.call('HDEL', pace.key, 'deferred')
  end
  set.turn = math.max(set.now, set.turn) + pace.cost
end

-- Returns how long the name is to wait.
local function deferTakeover(set, pace, name)
  local at = math.max(set.turn - pace.burst, tonumber(redis.call('HGET', pace.key, 'deferred') or 0))
  redis.call('HSET', pace.key, 'deferred', digits(at + math.ceil(pace.cost * SLACK)))
  schedule(set, name, at - set.now)
  return at - set.now
end
