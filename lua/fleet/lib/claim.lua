-- Brings fireAlarms and claimNames.

-- include alarms, describe, record, rules, schedule, set, takeovers

local PAGE = 100 -- the most alarms, and the most names, in one call

-- Redis has lost the record. Running a name again is safe; dropping it is not.
local function restoreRecord(set, name, id)
  local record = newRecord(set, name, id)
  writeRecord(set, record)
  set.restored = set.restored + 1
  return record
end

local function fireAlarms(set, id)
  if not set.firstAlarm or set.firstAlarm > set.now then
    return
  end
  local first = redis.call('ZRANGE', set.alarms, 0, PAGE - 1, 'WITHSCORES')
  for i = 1, #first, 2 do
    local name, at = first[i], tonumber(first[i + 1])
    if at > set.now then
      break
    end
    local record = readRecord(set, name)
    if not record and name ~= HEADER and alarmsOutliveRecords(set) then
      restoreRecord(set, name, id)
      schedule(set, name, at - set.now)
    elseif record and alarmCounts(set, record) then
      requestRun(set, record, id, at)
    end
    clearAlarm(set, name)
  end
  set.firstAlarm = timeAt(set.alarms, 0)
end

-- A name that is passed over stays due, so it shows as lag if no worker can take
-- it. While it is first it silences schedule's message, so this worker must poll.
-- Returns when to look again.
local function pollAfter(wait, hideFor)
  return math.max(0, wait) + hideFor / 10
end

-- Returns descriptions of the names, and the time until another is due, or nil.
local function claimNames(set, id, room, hideFor, pace, namesToPass)
  local passOver = {}
  for _, name in ipairs(namesToPass) do
    passOver[name] = true
  end
  local limit, deferring = math.min(room, PAGE), not mayTakeOver(set, pace)
  local lastRank = (deferring and PAGE or limit) + #namesToPass

  local claimed, waits = {}, {}
  local first = redis.call('ZRANGE', set.due, 0, lastRank, 'WITHSCORES')
  for i = 1, #first, 2 do
    local name, wait = first[i], tonumber(first[i + 1]) - set.now
    if passOver[name] then
      table.insert(waits, pollAfter(wait, hideFor))
    elseif wait > 0 or #claimed == limit or i > 2 * lastRank then
      table.insert(waits, math.max(0, wait))
      break
    else
      local record = readRecord(set, name) or restoreRecord(set, name, id)
      if record.state == 'parked' then
        unschedule(set, name)
      elseif record.state == 'running' and deferring then
        table.insert(waits, deferTakeover(set, pace, name))
      else
        scheduleQuietly(set, name, hideFor)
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
