-- list describes one page of names, and writes nothing. Like any scan, it may
-- repeat a name.
--
-- Keys       names, due, alarms, idle
-- Arguments  cursor; about how many
-- Reply      {the next cursor or "0", {description, ...}}

-- include each, describe, now, record, set

local function list(keys, cursor, pageSize)
  local set = openSet(keys, now)
  local nextCursor, fields = unpack(redis.call('HSCAN', set.names, cursor, 'COUNT', pageSize))
  local page = {}
  for i = 1, #fields, 2 do
    local record = parseRecord(fields[i], fields[i + 1])
    if record then
      table.insert(page, describeStored(set, record))
    end
  end
  return { nextCursor, page }
end

return each(list, 4, 0)
