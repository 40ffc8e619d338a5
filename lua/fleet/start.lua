-- start records a run. The caller read the stamp, then took the name's lease.
-- So if the record still says "running", that run has lost its lease without
-- reporting, and this is a takeover.
--
-- Keys       names, due, alarms, idle, worked, the name's reasons
-- Arguments  channel; name; stamp; run id; token; when to look at the name next;
--            most attempts; the time that one takeover costs
-- Replies    {"started", failures}
--            {"parked", failures, last error}
--            {"stale"}: the name has moved on, or its takeover must wait

-- include each, now, record, rules, set, start, takeovers

local function start(keys, channel, name, stamp, id, token, nextLook, maxAttempts, cost)
  local set = openSet(keys, now, channel)
  local record = readRecord(set, name)
  if record and mayStart(record, stamp) then
    allowWhenFull(set)
    local run = { id = id, token = token, nextLook = tonumber(nextLook), maxAttempts = maxAttempts, reasons = keys[6] }
    startRun(set, record, run, newPace(keys[5], cost))
    closeSet(set)
  end

  -- A repeat of the call gets the same answer.
  if not record or record.run ~= id or record.state == 'waiting' then
    return { 'stale' }
  elseif record.state == 'parked' then
    return { 'parked', record.failures, record.lastError }
  end
  return { 'started', record.failures }
end

return each(start, 6, 0)
