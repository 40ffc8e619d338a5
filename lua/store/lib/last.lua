-- Brings lastReader, for reading a name's last checkpoint.

-- include slots

-- A client cannot know how large a read is, so it sends reads among the small
-- calls. One read may have this many bytes, and those of one call together so many.
local BYTES_A_READ, BYTES_A_CALL = 128 * 1024, 512 * 1024

-- lastReader returns a function for one call. That returns a name's last checkpoint, if it has
-- one, as {token, savedAt, bytes}. Or its second result is the reply: that the checkpoint
-- is over the allowance, or that half of the name is lost (S10).
local function lastReader()
  local left = BYTES_A_CALL
  return function(dataKey, record, sized)
    local last, lost
    if record.kept == 0 then
      lost = record.missing and hasSlots(dataKey)
    else
      local size = sized ~= 'sized' and slotSize(dataKey, record.newest) or 0
      if size > BYTES_A_READ or size > left then
        return nil, { 'large', size }
      end
      left = left - size
      last = readSlot(dataKey, record.newest, true)
      lost = not last
    end
    return last, lost and { 'lost', record.version, record.fence }
  end
end
