-- Brings readRecord, readOlder, writeRecord, keepOf, writeKeep and touchRecord.
-- Only this file knows how a record is stored.
--
-- A name has two hashes in one Cluster slot, the record and the data. They are
-- apart because the fence must outlive the data, and a field cannot expire
-- before Redis 7.4. The record's fields are:
--   format         1
--   fence          the highest token so far
--   version        how many writes and deletes were applied
--   recent, older  the last 64 of them (see window.lua)
--   keep           the last Keep that a writer set; it may be missing
--   retention      "NEWEST KEPT DATAUNTIL FENCEUNTIL"
--
-- NEWEST is the slot of the last checkpoint (see slots.lua), and KEPT is how
-- many there are, from that slot downwards. DATAUNTIL and FENCEUNTIL are the
-- deadlines of the data and of the record.

-- include deadline, digits

local FORMAT = '1'

-- The retention of a saved name under the default options. Knowing it spares
-- most calls the parsing and printing of four numbers.
local ONE_FOR_EVER = '0 1 0 0'

local function parseRetention(text)
  if text == ONE_FOR_EVER then
    return 0, 1, NEVER, NEVER
  end
  local newest, kept, dataUntil, fenceUntil = string.match(text or '', '^(%d+) (%d+) (%d+) (%d+)$')
  if newest then
    return tonumber(newest), tonumber(kept), tonumber(dataUntil), tonumber(fenceUntil)
  end
end

local function printRetention(record)
  if record.newest == 0 and record.kept == 1 and record.dataUntil == NEVER and record.fenceUntil == NEVER then
    return ONE_FOR_EVER
  end
  return string.format('%.0f %.0f %.0f %.0f', record.newest, record.kept, record.dataUntil, record.fenceUntil)
end

local function newRecord(key, missing)
  return {
    key = key, new = true, missing = missing, fence = 0, version = 0, recent = '', older = '',
    newest = 0, kept = 0, dataUntil = NEVER, fenceUntil = NEVER,
  }
end

-- A record that is missing or has lapsed reads as new.
local function readRecord(key)
  local format, fence, version, retention, recent, keep =
    unpack(redis.call('HMGET', key, 'format', 'fence', 'version', 'retention', 'recent', 'keep'))
  if not format and not fence then
    return newRecord(key, true)
  end
  if format ~= FORMAT and (tonumber(format) or 0) > tonumber(FORMAT) then
    error('the record has format ' .. tonumber(format) .. ', and this release knows only format ' .. FORMAT .. ': upgrade it', 0)
  end

  fence, version = tonumber(fence), tonumber(version)
  local newest, kept, dataUntil, fenceUntil = parseRetention(retention)
  if not (format == FORMAT and fence and version and newest and recent) then
    error('the record is damaged: a field is missing or is not a number', 0)
  end
  if hasPassed(fenceUntil) then
    return newRecord(key)
  end
  return {
    key = key, fence = fence, version = version, recent = recent, keep = tonumber(keep),
    newest = newest, kept = hasPassed(dataUntil) and 0 or kept, dataUntil = dataUntil, fenceUntil = fenceUntil,
    fenceAsRead = fence, retentionAsRead = retention,
  }
end

-- `older` is long, so it is read only when it is needed.
local function readOlder(record)
  if not record.older then
    record.older = redis.call('HGET', record.key, 'older') or ''
    record.olderAsRead = record.older
  end
  return record.older
end

-- Writes a record, but not the fields that have stayed as they were read.
-- `call` is redis.call for an operation's first write, and else callAfterWrite.
local function writeRecord(call, record)
  local key, version, retention = record.key, digits(record.version), printRetention(record)
  if record.new or record.older ~= record.olderAsRead then
    call('HSET', key, 'version', version, 'recent', record.recent,
      'format', FORMAT, 'fence', digits(record.fence), 'retention', retention, 'older', record.older)
  elseif record.fence ~= record.fenceAsRead or retention ~= record.retentionAsRead then
    call('HSET', key, 'version', version, 'recent', record.recent, 'fence', digits(record.fence), 'retention', retention)
  else
    call('HSET', key, 'version', version, 'recent', record.recent)
  end
end

-- keepOf is how many checkpoints a save must leave. One that sets no Keep, which is 0,
-- follows the name's, and so takes nothing away.
local function keepOf(record, keep)
  return keep > 0 and keep or record.keep or math.max(record.kept, 1)
end

local function writeKeep(call, record, keep)
  if keep > 0 and keep ~= (record.keep or 1) then
    call('HSET', record.key, 'keep', digits(keep))
  end
end

-- Changes nothing, but is a write to Redis: WAIT is promised to cover only what
-- its own connection wrote, and everything before that.
local function touchRecord(record)
  redis.call('HDEL', record.key, '') -- which lets the next one past maxmemory
  redis.call('HSET', record.key, 'format', FORMAT)
end
