-- Brings what both formats of a record use to keep its state field and its key.

-- include digits, expiry, rules

local call = redis.call

-- A key also lasts until the clock has passed its token and floor.
local function expiryOf(record, from, life)
  if record.kept or record.pinned then return math.huge end
  return keyExpiry(math.max(from, math.floor(math.max(record.token, record.floor) / 1000)), life)
end

-- Near to eviction, a key has no expiry while a holder counts, so that a volatile-* policy
-- cannot take it. pin settles that before a write, and returns the state's flag for it.
local function pin(record)
  record.pinned = (record.pinned or string.find(conditions, 'p')) and record.format.occupancy(record) > 0
  return record.kept and 'k' or record.pinned and 'p' or '-'
end

-- writeState writes the state, and any other fields and values that it is given.
-- If it fails it leaves the earlier state, so it comes before the writes that
-- depend on it.
local function writeState(record, state, expiry, ...)
  local written = redis.pcall('HSET', record.key, 's', state, ...)
  if type(written) ~= 'number' then -- a counter with no state would never expire
    if not record.storedState and record.counter > 0 then call('HDEL', record.key, 'n') end
    error(written and written.err or 'Redis refused to write the record', 0)
  end
  if record.storedExpiry == math.huge then expiry = math.max(expiry, keyExpiry(nowMillis, 0)) end -- its holder may be long dead
  if expiry ~= record.storedExpiry then expireOrUndo(record.key, expiry, record.storedState) end
  record.storedState, record.storedExpiry = state, expiry
end

local function readExtras(record)
  local fields = call('HMGET', record.key, '>', 'f', 'l')
  record.first, record.floor, record.label = fields[1] ~= '' and fields[1], (fields[2] or 0) + 0, fields[3]
end
