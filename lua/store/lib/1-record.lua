-- A name has two hashes in one Cluster slot. They are apart because the fence
-- must outlive the data, and a field cannot expire before Redis 7.4.
--
-- This file knows the first, the record:
--   format      1
--   fence       the highest token so far
--   version     how many writes and deletes were applied
--   window      the last 64 of them, newest first (see 3-admit.lua)
--   newest      the slot of the last checkpoint (see 2-data.lua)
--   kept        how many checkpoints there are, from that slot downwards
--   dataUntil   when they expire, in Unix milliseconds; 0 for never
--   fenceUntil  when the record does; 0 for never
-- The two deadlines decide. Key expiry only collects the garbage.
--
-- Shared arguments: the checkpoints to keep; KeepFor and FenceFor in
-- milliseconds, 0 for ever; and 1 if replicas must acknowledge, else 0.

sharedArgs = 4
local keep, keepFor, fenceFor = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local replicated = ARGV[4] == '1'

local call, tonumber, format, find, sub = redis.call, tonumber, string.format, string.find, string.sub

local FORMAT = '1'

-- Lua's own conversion keeps 14 digits, and a token has 16.
local function digits(n)
  return format('%.0f', n)
end

local nowMillis, nowMicros

-- Returns the time of this batch: milliseconds, and microseconds as text.
local function now()
  if not nowMillis then
    local time = call('TIME')
    local micros = tonumber(time[1]) * 1000000 + tonumber(time[2])
    nowMillis, nowMicros = math.floor(micros / 1000), digits(micros)
  end
  return nowMillis, nowMicros
end

local function passed(deadline)
  return deadline ~= 0 and now() > deadline
end

-- Runs a command that follows an operation's first write. If it fails, say for
-- want of an ACL right, the client must not be told that nothing was written.
local function callAfterWrite(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then
    error('PARTLY applied: ' .. reply.err, 0)
  end
end

-- Reads a record. One that is missing or has lapsed reads as new. The window
-- is long, so it is fetched only when asked for.
local function readRecord(key, withWindow)
  local f
  if withWindow then
    f = call('HMGET', key, 'format', 'fence', 'version', 'newest', 'kept', 'dataUntil', 'fenceUntil', 'window')
  else
    f = call('HMGET', key, 'format', 'fence', 'version', 'newest', 'kept', 'dataUntil', 'fenceUntil')
  end

  if f[1] or f[2] then
    if f[1] ~= FORMAT and (tonumber(f[1]) or 0) > tonumber(FORMAT) then
      error('the record has format ' .. tonumber(f[1]) .. ', and this release knows only format ' .. FORMAT .. ': upgrade it', 0)
    end
    local r = {
      fence = tonumber(f[2]), version = tonumber(f[3]), newest = tonumber(f[4]), kept = tonumber(f[5]),
      dataUntil = tonumber(f[6]), fenceUntil = tonumber(f[7]), window = f[8],
    }
    if not (f[1] == FORMAT and r.fence and r.version and r.newest and r.kept and r.dataUntil and r.fenceUntil) then
      error('the record is damaged: a field is missing or is not a number', 0)
    end
    if not passed(r.fenceUntil) then
      if passed(r.dataUntil) then
        r.kept = 0
      end
      return r
    end
  end
  return { new = true, fence = 0, version = 0, newest = 0, kept = 0, dataUntil = 0, fenceUntil = 0, window = '' }
end

-- Writes a whole record, with `write` as call or callAfterWrite. A window that
-- was not fetched stays as it is.
local function writeRecord(write, key, r)
  local fields = {
    'format', FORMAT, 'fence', digits(r.fence), 'version', digits(r.version), 'newest', digits(r.newest),
    'kept', digits(r.kept), 'dataUntil', digits(r.dataUntil), 'fenceUntil', digits(r.fenceUntil),
  }
  if r.window then
    fields[15], fields[16] = 'window', r.window
  end
  write('HSET', key, unpack(fields))
end

-- Writes what every write changes, for when the rest has stayed the same.
local function writeVersion(key, r, token)
  callAfterWrite('HSET', key, 'fence', token, 'version', digits(r.version), 'window', r.window)
end

-- Changes nothing, but is a write to Redis: WAIT is promised to cover only what
-- its own connection wrote, and everything before that.
local function touchRecord(key)
  call('HSET', key, 'format', FORMAT)
end

-- Returns the deadline that is `period` after `start`, where 0 is never.
local function after(start, period)
  if start == 0 or period == 0 then
    return 0
  end
  return start + period
end

local function expireAt(key, deadline)
  if deadline == 0 then
    callAfterWrite('PERSIST', key)
  else
    callAfterWrite('PEXPIRE', key, digits(deadline - now() + 1))
  end
end
