-- Brings reportFromOutside and endRun. Their run is a table with the fields
-- stamp, id, outcome, wait, maxAttempts, errorText, progressed and line.

-- include alarms, line, record, rules, schedule, set

-- Takes the report of a run that is not the record's.
local function reportFromOutside(set, record, run)
  if mayStart(record, run.stamp) then
    -- The run's start is still on its way. A new stamp makes sure that it is refused.
    allowWhenFull(set)
    enter(set, record, record.state, run.id)
    schedule(set, record.name, 0)
  elseif record.suspect == run.id and (run.progressed or run.outcome ~= 'failed') then
    allowWhenFull(set)
    refundCrash(record)
    if run.progressed then
      restoreAttempts(record)
    end
    local failed = run.outcome == 'failed'
    if failed then
      record.failures = record.failures + 1
    end
    if record.state == 'parked' and not (failed and isOutOfAttempts(record, run.maxAttempts)) then
      enter(set, record, 'waiting', run.id)
      schedule(set, record.name, 0)
    end
  else
    return
  end
  writeRecord(set, record)
  closeSet(set)
end

-- Returns when a name is to wake after its run, or nil if it is not to sleep.
local function wakeAt(set, record, run)
  local alarm = alarmAt(set, record.name)
  if record.again then
    return nil
  elseif run.outcome == 'slept' then
    return math.min(set.now + run.wait, alarm or math.huge)
  end
  return run.outcome == 'finished' and alarm or nil
end

-- Ends the record's own run, and returns where that leaves the name.
local function endRun(set, record, run)
  local alarm = wakeAt(set, record, run)
  clearAlarm(set, record.name)
  if run.outcome == 'finished' and not record.again and not alarm then
    deleteRecord(set, record)
    unschedule(set, record.name)
    return 'gone'
  end

  if run.outcome == 'finished' or run.progressed then
    restoreAttempts(record)
  end
  if run.outcome == 'failed' then
    record.failures = record.failures + 1
  end
  if run.outcome == 'finished' or run.errorText ~= '' then
    record.lastError = run.errorText
  end
  record.again = false

  if run.outcome == 'failed' and isOutOfAttempts(record, run.maxAttempts) then
    enter(set, record, 'parked', run.id)
    unschedule(set, record.name)
  elseif alarm then
    enter(set, record, 'waiting', (run.line and IN_LINE or '') .. run.id)
    unschedule(set, record.name)
    setAlarm(set, record.name, alarm)
  else
    enter(set, record, 'waiting', run.id)
    schedule(set, record.name, run.outcome == 'slept' and 0 or run.wait)
  end
  writeRecord(set, record)
  if alarm and run.line then
    joinLine(set, run.line, record.name, run.wait)
  end
  return record.state
end
