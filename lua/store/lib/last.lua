-- Brings newAllowance and readLast, for reading a name's last checkpoint.

-- include slots

-- A client cannot know how large a read is, so it sends reads among the small
-- calls. One read may have this many bytes, and those of one call together so many.
local BYTES_A_READ, BYTES_A_CALL = 128 * 1024, 512 * 1024

-- newAllowance returns a function for one call. That takes a name's last checkpoint
-- from the allowance, or else returns its size.
local function newAllowance()
  local left = BYTES_A_CALL
  return function(dataKey, record)
    local size = record.kept > 0 and slotSize(dataKey, record.newest) or 0
    if size > BYTES_A_READ or size > left then
      return size
    end
    left = left - size
  end
end

-- Returns {token, savedAt, bytes}, or nil. It also says whether half of the name is lost (S10).
local function readLast(dataKey, record)
  if record.kept == 0 then
    return nil, record.missing and hasSlots(dataKey)
  end
  local last = readSlot(dataKey, record.newest, true)
  return last, not last
end
