-- Brings NONE, parseRecord, readRecord, writeRecord and deleteRecord. Only this
-- file knows how a name's record is stored:
--
-- "STATE STAMP RUN TOKEN SUSPECT FAILURES AGAIN SINCE ERROR"
--   STATE     waiting, running or parked
--   STAMP     never repeats, and changes whenever the state does (see rules.lua)
--   RUN       the random id of the latest run, and TOKEN its lease's token
--   SUSPECT   the latest run that was counted as a crash
--   FAILURES  attempts used
--   AGAIN     1 if the name was added after the latest run began
--   SINCE     when the state began
--   ERROR     the last error: any bytes, to the end

-- include digits

local NONE = '-' -- as a RUN or a SUSPECT

-- Returns nil for a record that is missing or damaged.
local function parseRecord(name, text)
  local state, stamp, run, token, suspect, failures, again, since, lastError =
    string.match(text or '', '^(%l+) (%S+) (%S+) (%d+) (%S+) (%d+) ([01]) (%d+) (.*)$')
  if not state then
    return nil
  end
  return {
    name = name, state = state, stateAsRead = state, stamp = stamp, run = run, token = token, suspect = suspect,
    failures = tonumber(failures), again = again == '1', since = tonumber(since), lastError = lastError,
  }
end

local function readRecord(set, name)
  return parseRecord(name, redis.call('HGET', set.names, name))
end

-- Keeps the header's counts, which closeSet writes.
local function adjustCount(set, state, change)
  if state == 'running' or state == 'parked' then
    set[state] = math.max(0, set[state] + change)
  end
end

local function writeRecord(set, record)
  redis.call('HSET', set.names, record.name, table.concat({
    record.state, record.stamp, record.run, record.token, record.suspect,
    digits(record.failures), record.again and '1' or '0', digits(record.since), record.lastError,
  }, ' '))
  adjustCount(set, record.stateAsRead, -1)
  adjustCount(set, record.state, 1)
end

local function deleteRecord(set, record)
  redis.call('HDEL', set.names, record.name)
  adjustCount(set, record.stateAsRead, -1)
end
