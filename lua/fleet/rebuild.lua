-- rebuild makes due those names of one page that have lost their place in the
-- schedule or their alarm.
--
-- Keys       names, due, alarms, idle
-- Arguments  channel; cursor; about how many
-- Reply      {the next cursor or "0", how many it made due}

-- include each, alarms, now, record, schedule, set

-- A damaged record is scheduled too, and its claim replaces it.
local function isStranded(set, name, record)
  local state = record and record.state
  return state ~= 'parked' and not dueAt(set, name) and not (state == 'waiting' and alarmAt(set, name))
end

local function rebuild(keys, channel, cursor, pageSize)
  local set = openSet(keys, now, channel)
  local nextCursor, fields = unpack(redis.call('HSCAN', set.names, cursor, 'COUNT', pageSize))
  local mended = 0
  allowWhenFull(set)
  for i = 1, #fields, 2 do
    if fields[i] ~= HEADER and isStranded(set, fields[i], parseRecord(fields[i], fields[i + 1])) then
      schedule(set, fields[i], 0)
      mended = mended + 1
    end
  end
  return { nextCursor, mended }
end

return each(rebuild, 4, 0)
