-- Brings sizeIfTooLarge and readLast, for reading a name's last checkpoint.

-- include slots

-- A client cannot know how large a read is, so it sends reads among the small
-- calls. Each name of a call gets an equal share of this many bytes.
local BYTES_A_CALL = 128 * 1024

local function sizeIfTooLarge(dataKey, record, nameCount)
  local size = record.kept > 0 and slotSize(dataKey, record.newest) or 0
  return size > BYTES_A_CALL / nameCount and size
end

-- Returns {token, savedAt, bytes}, or nil.
local function readLast(dataKey, record)
  return record.kept > 0 and readSlot(dataKey, record.newest, true) or nil
end
