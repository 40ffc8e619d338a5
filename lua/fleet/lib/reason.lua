-- Brings writeReason, readReason, deleteReason, noteTakeover and wasTakenOver.
--
-- A name that is cancelled or removed leaves the set at once, so why it did waits
-- for its worker in a key of that name's own. That is a hash from the run's id to
-- the reason for a cancel, or from "-" and the id to nothing, for a removal.
-- ">" and an id mark a run that was taken over. Without these, a run that finds its
-- name gone after a restart would add it again, as one that Redis had lost.

-- include digits, schedule

local REASON_MARGIN = 24 * 3600 * 1000000 -- for a worker that is frozen or cut off

local function writeField(set, key, record, field, value)
  local expiry = math.max(set.now, dueAt(set, record.name) or set.now) + REASON_MARGIN
  redis.call('HSET', key, field, value)
  redis.call('PEXPIREAT', key, digits(math.floor(expiry / 1000)))
end

local function writeReason(set, key, record, reason)
  writeField(set, key, record, reason and record.run or '-' .. record.run, reason or '')
end

local function noteTakeover(set, key, record)
  writeField(set, key, record, '>' .. record.run, '')
end

local function wasTakenOver(key, run)
  return redis.call('HGET', key, '>' .. run) ~= false
end

-- Returns the reply for a run that was cancelled or removed, or false.
local function readReason(key, run)
  local reason, removed = unpack(redis.call('HMGET', key, run, '-' .. run))
  return reason and { 'cancelled', reason } or removed and { 'removed' }
end

local function deleteReason(key, run)
  redis.call('HDEL', key, run, '-' .. run)
end
