-- sweep: give an expiry again to a key that was pinned for a holder that has since died.
--
-- Key    the record
-- Reply  1 if it did, else 0

-- include each, maxmemory, status

local function sweep(key)
  local record = readRecord(key)
  if not record.pinned or #countedHolders(record) > 0 then return 0 end
  writeDespiteMaxmemory(key)
  record.format.dropEnded(record)
  record.format.write(record)
  return 1
end

return each(sweep, 1, 0)
