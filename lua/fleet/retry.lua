-- retry gives a name that is not running all its attempts back, and makes it due.
--
-- Keys       names, due, alarms, idle
-- Arguments  channel; name; stamp; a random id
-- Replies    {"ok"} or {"stale"}

-- include each, alarms, now, record, rules, schedule, set

local function retry(keys, channel, name, stamp, id)
  local set = openSet(keys, now, channel)
  local record = readRecord(set, name)
  if not record or record.stamp ~= stamp or record.state == 'running' then
    return { 'stale' }
  end
  allowWhenFull(set)
  restoreAttempts(record)
  enter(set, record, 'waiting', id)
  writeRecord(set, record)
  schedule(set, name, 0)
  clearAlarm(set, name)
  closeSet(set)
  return { 'ok' }
end

return each(retry, 4, 0)
