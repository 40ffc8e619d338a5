-- remove takes a name out of the set, and with a reason cancels its run. The record's
-- first stamp keeps a late copy of the call from removing a name that has been added again.
-- The rest is ignored, since a busy name can change state in every round trip.
--
-- Keys       names, due, alarms, idle, the name's reasons
-- Arguments  channel; name; stamp; then the reason, to cancel
-- Replies    {"ok"} or {"stale"}

-- include each, alarms, now, reason, record, rules, schedule, set, workers

local function remove(keys, channel, name, stamp, reason)
  local set = openSet(keys, now, channel)
  local record = readRecord(set, name)
  if not record or firstStamp(record.stamp) ~= firstStamp(stamp) then
    return { 'stale' }
  end
  allowWhenFull(set)
  if record.state == 'running' then
    writeReason(set, keys[5], record, reason)
    notifyRun(set, record)
  end
  deleteRecord(set, record)
  unschedule(set, name)
  clearAlarm(set, name)
  closeSet(set)
  return { 'ok' }
end

return each(remove, 5, 0)
