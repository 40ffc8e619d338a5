-- stats counts the names without visiting them, and writes nothing.
--
-- Keys   names, due, alarms
-- Reply  {waiting, running, parked, sleeping, how long the first name has been due}

-- include each, now, set

-- Counts a sorted set's times up to latest, to a limit of most. It bisects,
-- because the least ACL has neither ZCOUNT nor ZCARD.
local function countUpTo(key, latest, most)
  local low, high = 0, most
  while low < high do
    local middle = math.floor((low + high) / 2)
    local time = timeAt(key, middle)
    if time and time <= latest then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

-- The header has no count of sleepers.
local function countSleeping(set, unparked)
  if not set.firstAlarm then
    return 0
  end
  local unscheduled = unparked - countUpTo(set.due, math.huge, unparked)
  local asleep = countUpTo(set.alarms, math.huge, unscheduled)
  return asleep - countUpTo(set.alarms, set.now, asleep)
end

local function stats(keys)
  local set = openSet(keys, now)
  local total = redis.call('HLEN', set.names) - 1 -- less the header
  local unparked = math.max(0, total - set.parked)
  local sleeping = countSleeping(set, unparked)
  local waiting = math.max(0, unparked - set.running - sleeping)
  return { waiting, set.running, set.parked, sleeping, now - math.min(now, set.firstDue or now, set.firstAlarm or now) }
end

return each(stats, 3, 0)
