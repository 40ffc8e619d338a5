-- Brings sizeIfTooLarge and readLast, for reading a name's last checkpoint.

-- include slots

-- A client cannot know how large a read is, so it sends reads among the small
-- calls. Each name of a call gets an equal share of this many bytes.
local BYTES_A_CALL = 128 * 1024

local function sizeIfTooLarge(dataKey, record, nameCount)
  local size = record.kept > 0 and slotSize(dataKey, record.newest) or 0
  return size > BYTES_A_CALL / nameCount and size
end

-- Returns {token, savedAt, bytes}, or nil. It also says whether half of the name is lost (S10).
local function readLast(dataKey, record)
  if record.kept == 0 then
    return nil, record.missing and hasSlots(dataKey)
  end
  local last = readSlot(dataKey, record.newest, true)
  return last, not last
end
