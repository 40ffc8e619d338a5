-- check is what a worker calls while its handler runs. It keeps other workers
-- from looking at the name, records progress, and says what has become of the name.
--
-- Keys       names, due, alarms, idle, the name's reasons
-- Arguments  channel; name; run id; when to look at the name next; 1 if the run has progressed
-- Replies    {"ok"}
--            {"added"}: the name has been added since the run began
--            {"cancelled", reason} or {"removed"}
--            {"stale"}: the name has moved on, or Redis has lost the run

-- include each, alarms, now, reason, record, rules, schedule, set

local function check(keys, channel, name, run, nextLook, progressed)
  local set = openSet(keys, now, channel)
  local record = readRecord(set, name)
  if not record or record.state ~= 'running' or record.run ~= run then
    return readReason(keys[5], run) or { 'stale' }
  end

  allowWhenFull(set)
  schedule(set, name, tonumber(nextLook))
  if progressed == '1' and record.failures > 0 then
    restoreAttempts(record)
    writeRecord(set, record)
  end
  local alarm = alarmAt(set, name)
  if alarm and alarm <= set.now then -- no worker had room to claim, and so fire it
    requestRun(set, record, run, alarm)
    clearAlarm(set, name)
  end
  -- The name is still running, so the header is as it was, and needs no closeSet.
  return { record.again and 'added' or 'ok' }
end

return each(check, 5, 0)
