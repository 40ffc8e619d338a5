-- holders: describe each holder of a name, and change nothing.
--
-- Key    the record
-- Reply  a status for each, by slot

-- include each, status

local function holders(key)
  local record = readRecord(key)
  local counted, line, statuses = countedHolders(record), { describeLine(record) }, {}
  for i, holder in ipairs(counted) do
    statuses[i] = statusOf(record, holder, #counted, unpack(line))
  end
  return statuses
end

return each(holders, 1, 0)
