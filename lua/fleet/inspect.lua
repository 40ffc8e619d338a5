-- inspect describes one name, and writes nothing.
--
-- Keys       names, due, alarms, idle
-- Arguments  name
-- Replies    {"ok", description}
--            {"absent"}

-- include each, describe, now, record, set

local function inspect(keys, name)
  local set = openSet(keys, now)
  local record = readRecord(set, name)
  if not record then
    return { 'absent' }
  end
  return { 'ok', describeStored(set, record) }
end

return each(inspect, 4, 0)
