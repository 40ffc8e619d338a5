-- stats counts the names without visiting them, and writes nothing.
--
-- Keys   names, due, alarms, idle
-- Reply  {waiting, running, parked, sleeping, how long the first name has been due}

-- include each, count, now, set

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
  local unparked = countUnparked(set)
  local sleeping = countSleeping(set, unparked)
  local waiting = math.max(0, unparked - set.running - sleeping)
  return { waiting, set.running, set.parked, sleeping, now - math.min(now, set.firstDue or now, set.firstAlarm or now) }
end

return each(stats, 4, 0)
