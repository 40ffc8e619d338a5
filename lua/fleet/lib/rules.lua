-- Brings the rules for a name's states and attempts: firstStamp, restamp, enter,
-- newRecord, mayStart, chargeCrash, refundCrash, restoreAttempts and isOutOfAttempts.
-- They change a record, and write nothing.
--
--   add ─► waiting ─start─► running ─report─► gone, waiting or parked
--                           running ─start──► running or parked (a takeover)
--          waiting or parked ─retry─► waiting
--
-- A sleeper's record says "waiting": see alarms.lua.

-- include digits, record

-- A record's first stamp starts each later one, so it tells the record from any
-- other of the same name.
local function firstStamp(stamp)
  return string.match(stamp, '^[^/]*')
end

-- id is the caller's random id. The clock keeps the stamp new even if the same
-- call is delivered again.
local function restamp(set, record, id)
  record.stamp = (record.stamp and firstStamp(record.stamp) .. '/' or '') .. id .. digits(set.now)
end

local function enter(set, record, state, id)
  restamp(set, record, id)
  record.state, record.since = state, set.now
end

local function newRecord(set, name, id)
  local record = { name = name, run = NONE, token = '0', suspect = NONE, failures = 0, again = false, lastError = '' }
  enter(set, record, 'waiting', id)
  return record
end

-- A run may start only from the state that its worker saw before it took the lease.
local function mayStart(record, stamp)
  return record.stamp == stamp and record.state ~= 'parked'
end

-- A run that lost its lease without reporting costs an attempt...
local function chargeCrash(record)
  record.failures, record.suspect = record.failures + 1, record.run
  record.lastError = 'the worker with token ' .. record.token .. ' stopped without reporting'
end

-- ...which comes back if its worker turns out to have been cut off, not dead.
local function refundCrash(record)
  record.failures, record.suspect = record.failures - 1, NONE
end

local function restoreAttempts(record)
  record.failures, record.suspect = 0, NONE
end

local function isOutOfAttempts(record, maxAttempts)
  return record.failures >= tonumber(maxAttempts)
end
