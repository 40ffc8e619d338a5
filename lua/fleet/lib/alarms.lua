-- Brings isAsleep, alarmCounts, alarmAt, setAlarm, bringAlarmForward, clearAlarm and requestRun.
--
-- An alarm is an add that is yet to happen. A name has at most one, and the
-- start of a run clears it. A sleeper is a waiting name that is not in the schedule.

-- include digits, record, rules, schedule, workers

local function isAsleep(set, record)
  return record.state == 'waiting' and not dueAt(set, record.name)
end

-- A stored set may have alarms of names in other states, which mean nothing.
local function alarmCounts(set, record)
  return record.state == 'running' or isAsleep(set, record)
end

-- Returns nil for a name that has no alarm.
local function alarmAt(set, name)
  local score = redis.call('ZSCORE', set.alarms, name)
  return score and tonumber(score) or nil
end

-- Tells idle workers as schedule does.
local function setAlarm(set, name, at)
  redis.call('ZADD', set.alarms, digits(at), name)
  if not set.firstAlarm or at < set.firstAlarm then
    set.firstAlarm = at
    wakeWorkers(set, at - set.now)
  end
end

local function bringAlarmForward(set, name, at)
  if at < (alarmAt(set, name) or math.huge) then
    setAlarm(set, name, at)
  end
end

local function clearAlarm(set, name)
  if set.firstAlarm then
    redis.call('ZREM', set.alarms, name)
  end
end

-- Sees to it that another run begins of a name that is not parked. at is when
-- that was asked for, which is its place among the names that are due.
local function requestRun(set, record, id, at)
  if isAsleep(set, record) then
    enter(set, record, 'waiting', id)
    writeRecord(set, record)
  elseif record.state == 'running' and not record.again then
    record.again = true
    writeRecord(set, record)
    notifyRun(set, record)
  end
  -- This also mends a schedule that Redis has evicted.
  if not dueAt(set, record.name) then
    schedule(set, record.name, at - set.now)
    clearAlarm(set, record.name)
  end
end
