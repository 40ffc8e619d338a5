-- Brings writeReason, readReason and deleteReason.
--
-- A name that is cancelled or removed leaves the set at once, so why it did waits
-- for its worker in a key of that name's own. That is a hash from the run's id to
-- the reason for a cancel, or from "-" and the id to nothing, for a removal.

-- include digits, schedule

local REASON_MARGIN = 60 * 1000000

-- A live worker checks its name before it is next due, so the reason need not last much longer.
local function writeReason(set, key, record, reason)
  local expiry = math.max(set.now, dueAt(set, record.name) or set.now) + REASON_MARGIN
  redis.call('HSET', key, reason and record.run or '-' .. record.run, reason or '')
  redis.call('PEXPIREAT', key, digits(math.floor(expiry / 1000)))
end

-- Returns the reply for a run that was cancelled or removed, or false.
local function readReason(key, run)
  local reason, removed = unpack(redis.call('HMGET', key, run, '-' .. run))
  return reason and { 'cancelled', reason } or removed and { 'removed' }
end

local function deleteReason(key, run)
  redis.call('HDEL', key, run, '-' .. run)
end
