-- report ends a run. Only the run in the record can do so, and only once.
--
-- Keys       names, due, alarms, idle, the name's reasons; then a line to sleep in
-- Arguments  channel; name; the stamp that the run started from; run id; token;
--            outcome ("finished", "slept", "failed" or "interrupted"); how long
--            to sleep or back off; most attempts; error; 1 if the run has progressed
-- Replies    {"gone"}, {"waiting"} or {"parked"}: where this run left the name
--            {"cancelled", reason} or {"removed"}, also if a later run saw the name go
--            {"absent"}: there is no such name
--            {"stale"}: the name has moved on

-- include each, now, reason, record, report, set

local function report(keys, channel, name, stamp, id, token, outcome, wait, maxAttempts, errorText, progressed)
  local run = {
    stamp = stamp, id = id, outcome = outcome, wait = tonumber(wait), maxAttempts = maxAttempts,
    errorText = errorText, progressed = progressed == '1', line = keys[6],
  }
  local set = openSet(keys, now, channel)
  local record, reason = readRecord(set, name), readReason(keys[5], id)
  if reason then
    deleteReason(keys[5], id)
    return reason
  elseif not record then
    return { wasTakenOver(keys[5], id) and 'removed' or 'absent' }
  elseif record.run ~= id or record.token ~= token then
    reportFromOutside(set, record, run)
    return { 'stale' }
  elseif record.state ~= 'running' then
    return { record.state } -- a repeat gets the same answer
  end

  allowWhenFull(set)
  local state = endRun(set, record, run)
  closeSet(set)
  return { state }
end

return each(report, #KEYS, 0)
