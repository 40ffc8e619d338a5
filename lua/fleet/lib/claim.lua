-- Brings fireAlarms and claimNames.

-- include alarms, describe, record, rules, schedule, set

local MOST_ALARMS = 100 -- in one call

local function fireAlarms(set, id)
  if not set.firstAlarm or set.firstAlarm > set.now then
    return
  end
  allowWhenFull(set)
  local first = redis.call('ZRANGE', set.alarms, 0, MOST_ALARMS - 1, 'WITHSCORES')
  for i = 1, #first, 2 do
    local name, at = first[i], tonumber(first[i + 1])
    if at > set.now then
      break
    end
    local record = readRecord(set, name)
    if record and alarmCounts(set, record) then
      requestRun(set, record, id, at)
    end
    clearAlarm(set, name)
  end
  set.firstAlarm = timeAt(set.alarms, 0)
end

-- Hides a name that is due, and returns its record, unless it is parked.
local function take(set, name, id, hideFor)
  local record = readRecord(set, name)
  if not record then
    -- Redis has evicted the record. Running a name again is safe; dropping it is not.
    record = newRecord(set, name, id)
    writeRecord(set, record)
  end
  if record.state == 'parked' then
    unschedule(set, name)
    return nil
  end
  scheduleQuietly(set, name, hideFor)
  return record
end

-- A name that is passed over stays due, so it shows as lag if no worker can take
-- it. While it is first it silences schedule's message, so this worker must poll.
-- Returns when to look again.
local function pollAfter(wait, hideFor)
  return math.max(0, wait) + hideFor / 10
end

-- Returns descriptions of the names, and the time until another is due, or nil.
local function claimNames(set, id, limit, hideFor, namesToPass)
  local passOver = {}
  for _, name in ipairs(namesToPass) do
    passOver[name] = true
  end
  if set.firstDue and set.firstDue <= set.now then
    allowWhenFull(set)
  end

  local claimed, waits = {}, {}
  local first = redis.call('ZRANGE', set.due, 0, limit + #namesToPass, 'WITHSCORES')
  for i = 1, #first, 2 do
    local name, wait = first[i], tonumber(first[i + 1]) - set.now
    if passOver[name] then
      table.insert(waits, pollAfter(wait, hideFor))
    elseif wait > 0 or #claimed == limit then
      table.insert(waits, math.max(0, wait))
      break
    else
      local record = take(set, name, id, hideFor)
      if record then
        table.insert(claimed, describe(set, record, record.state))
      end
    end
  end

  if set.firstAlarm then
    table.insert(waits, math.max(0, set.firstAlarm - set.now))
  end
  if #claimed > 0 then
    table.insert(waits, hideFor)
  end
  return claimed, #waits > 0 and math.ceil(math.min(unpack(waits))) or nil
end
