-- Brings addNames.

-- include alarms, record, rules, schedule

local function addNew(set, name, id, at)
  writeRecord(set, newRecord(set, name, id))
  if at > set.now then
    setAlarm(set, name, at)
  else
    schedule(set, name, 0)
  end
end

local function addAgain(set, record, id, at)
  if at > set.now and alarmCounts(set, record) then
    bringAlarmForward(set, record.name, at)
  else
    requestRun(set, record, id, set.now)
  end
end

-- Returns those of the names that are parked.
local function addNames(set, names, id, at)
  local parked = {}
  for _, name in ipairs(names) do
    local record = readRecord(set, name)
    if not record then
      addNew(set, name, id, at)
    elseif record.state == 'parked' then
      table.insert(parked, name)
    else
      addAgain(set, record, id, at)
    end
  end
  return parked
end
