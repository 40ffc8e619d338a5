-- Brings describe and describeStored, which give a record as a reply has it:
-- {name, state, stamp, token, failures, again, age, time until due, last error}

-- include alarms, schedule

local function describe(set, record, state, due)
  return {
    record.name, state, record.stamp, record.token, record.failures, record.again and 1 or 0,
    math.max(0, set.now - record.since), math.max(0, (due or set.now) - set.now), record.lastError,
  }
end

-- A sleeper whose time has come is waiting for a worker, like any name that is due.
local function describeStored(set, record)
  local alarm = isAsleep(set, record) and alarmAt(set, record.name)
  if alarm and alarm > set.now then
    return describe(set, record, 'sleeping', alarm)
  end
  return describe(set, record, record.state, dueAt(set, record.name))
end
