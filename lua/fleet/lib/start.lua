-- Brings startRun, whose run has the fields id, token, nextLook, maxAttempts and reasons.

-- include alarms, reason, record, rules, schedule, takeovers

local function startRun(set, record, run, pace)
  local takeover = record.state == 'running'
  if takeover and not mayTakeOver(set, pace) then
    restamp(set, record, run.id) -- which refuses a late copy of this start
    writeRecord(set, record)
    deferTakeover(set, pace, record.name)
    return
  end

  if takeover then
    noteTakeover(set, run.reasons, record)
    chargeCrash(record)
  end
  record.run, record.token, record.again = run.id, run.token, false
  clearAlarm(set, record.name)
  if takeover and isOutOfAttempts(record, run.maxAttempts) then
    enter(set, record, 'parked', run.id)
    unschedule(set, record.name)
  else
    if takeover then
      chargeTakeover(set, pace)
    end
    enter(set, record, 'running', run.id)
    schedule(set, record.name, run.nextLook)
  end
  writeRecord(set, record)
end
