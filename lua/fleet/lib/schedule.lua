-- Brings dueAt, schedule, scheduleQuietly and unschedule.
--
-- The sorted set says when a worker should next look at each name that is neither
-- parked nor asleep. It is only a schedule: a wrong time costs a look or a delay.

-- include digits, workers

-- Returns nil for a name that is not scheduled.
local function dueAt(set, name)
  local score = redis.call('ZSCORE', set.due, name)
  return score and tonumber(score) or nil
end

local function scheduleQuietly(set, name, wait)
  redis.call('ZADD', set.due, digits(set.now + wait), name)
end

-- A worker on call sleeps until the first due time that it knows of, so it needs
-- a message only when that time falls.
local function schedule(set, name, wait)
  scheduleQuietly(set, name, wait)
  if not set.firstDue or set.now + wait < set.firstDue then
    set.firstDue = set.now + wait
    wakeWorkers(set, wait)
  end
end

local function unschedule(set, name)
  redis.call('ZREM', set.due, name)
end
