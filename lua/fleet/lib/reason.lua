-- Brings writeReason, readReason and deleteReason.
--
-- A cancelled name leaves the set at once, so the reason waits for its worker
-- in a key of that name's own: a hash from the run's id to the reason.

-- include digits, schedule

local REASON_MARGIN = 60 * 1000000

-- A live worker checks its name before it is next due, so the reason need not last much longer.
local function writeReason(set, key, record, reason)
  local expiry = math.max(set.now, dueAt(set, record.name) or set.now) + REASON_MARGIN
  redis.call('HSET', key, record.run, reason)
  redis.call('PEXPIREAT', key, digits(math.floor(expiry / 1000)))
end

-- Returns false unless the run was cancelled.
local function readReason(key, run)
  return redis.call('HGET', key, run)
end

local function deleteReason(key, run)
  redis.call('HDEL', key, run)
end
