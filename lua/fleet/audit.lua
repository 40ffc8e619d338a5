-- audit records that a fleet has a worker, and looks for signs that Redis has lost
-- data. The set's own keys go with its last name, so they cannot tell an idle
-- fleet from a lost or misspelt one.
--
-- Keys       names, due, alarms, idle, worked
-- Arguments  how long to remember the worker, in milliseconds; the time in the
--            reply to this worker's last audit, or 0; how long to remember that it is not
--            failing, or 0 if it is
-- Reply      {the time recorded; 1 if that last audit has been forgotten;
--            1 if some names are neither scheduled nor have an alarm;
--            1 if some worker is not failing}

-- include each, count, digits, now, set

local LONG_GONE = 3600 * 1000000 -- a live worker that is dropped comes back at its next claim

local function hasStrandedNames(set)
  local unparked = countUnparked(set)
  local awake = unparked - (set.firstAlarm and countUpTo(set.alarms, math.huge, unparked) or 0)
  return awake > 0 and not timeAt(set.due, awake - 1)
end

local function audit(keys, keep, last, soundFor)
  local set = openSet(keys, now)
  local stored, sound = unpack(redis.call('HMGET', keys[5], 'at', 'sound'))
  stored, sound = tonumber(stored or 0), math.max(tonumber(sound or 0), now + tonumber(soundFor))
  local at = math.max(now, stored) -- so that a clock which is set back looks like no loss
  allowWhenFull(set)
  redis.call('HSET', keys[5], 'at', digits(at), 'sound', digits(sound))
  redis.call('PEXPIREAT', keys[5], digits(math.floor(now / 1000) + tonumber(keep)))
  local oldest = redis.call('ZRANGE', set.idle, 0, 0, 'WITHSCORES')
  if oldest[1] and tonumber(oldest[2]) < now - LONG_GONE then
    redis.call('ZREM', set.idle, oldest[1])
  end
  return { at, stored < tonumber(last) and 1 or 0, hasStrandedNames(set) and 1 or 0, sound > now and 1 or 0 }
end

return each(audit, 5, 0)
