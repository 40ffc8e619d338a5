-- start records a run. The caller read the stamp, then took the name's lease.
-- So if the record still says "running", that run has lost its lease without
-- reporting, and this is a takeover.
--
-- Keys       names, due, alarms
-- Arguments  channel; name; stamp; run id; token; when to look at the name next;
--            most attempts; the time that one takeover costs; the credit for a burst
-- Replies    {"started", failures, how long to wait for the takeover's turn}
--            {"parked", failures, last error}
--            {"stale"}

-- include each, alarms, now, record, rules, schedule, set

local function start(keys, channel, name, stamp, run, token, nextLook, maxAttempts, cost, burst)
  local set = openSet(keys, now, channel)
  local record = readRecord(set, name)
  if record and mayStart(record, stamp) then
    allowWhenFull(set)
    local takeover = record.state == 'running'
    if takeover then
      chargeCrash(record)
    end
    record.run, record.token, record.again = run, token, false
    clearAlarm(set, name)

    if takeover and isOutOfAttempts(record, maxAttempts) then
      enter(set, record, 'parked', run)
      unschedule(set, name)
    else
      enter(set, record, 'running', run)
      if takeover then -- it begins at its turn, and pays for it
        record.since = math.max(set.now, set.turn - tonumber(burst))
        set.turn = math.max(set.now, set.turn) + tonumber(cost)
      end
      schedule(set, name, tonumber(nextLook))
    end
    writeRecord(set, record)
    closeSet(set)
  end

  -- A repeat of the call gets the same answer.
  if not record or record.run ~= run or record.state == 'waiting' then
    return { 'stale' }
  elseif record.state == 'parked' then
    return { 'parked', record.failures, record.lastError }
  end
  return { 'started', record.failures, math.max(0, record.since - set.now) }
end

return each(start, 3, 0)
