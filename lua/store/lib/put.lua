-- Brings putter, which returns the operation behind the script put.lua.

-- include after-write, deadline, digits, expiry, now, record, rules, slots

-- A lowered Keep shortens a long history by this many a save, and no more (L9).
local MOST_DROPPED = 256

local savedAt = digits(now)

local function putter(settings)
  return function(key, dataKey, token, expect, entry, origin, bytes)
    local record, number = readRecord(key), tonumber(token)
    local refusal = judge(record, number, expect, entry, origin)
    if not refusal and record.missing and expect ~= 'any' and hasSlots(dataKey) then
      refusal = { 'lost', 0, 0 }
    end
    if refusal then
      return refuse(record, refusal)
    end
    countWrite(record, number, entry)

    if record.kept == 0 then
      if hasSlots(dataKey) then -- they have expired, or are being replaced on purpose
        redis.call('UNLINK', dataKey)
      end
      record.newest = 0
    end
    local keep, oldest = keepOf(record, settings.keep), record.newest - record.kept + 1
    if record.kept < keep then
      record.kept = record.kept + 1
    elseif record.kept > keep then
      record.kept = math.max(keep, record.kept + 1 - MOST_DROPPED)
    end
    if record.kept > 1 then -- a lone checkpoint is overwritten in place
      record.newest = record.newest + 1
    end

    local mayExpire = record.new or record.dataUntil ~= NEVER or record.fenceUntil ~= NEVER
    record.dataUntil = deadlineAfter(nowMillis, settings.keepFor)
    record.fenceUntil = deadlineAfter(record.dataUntil, settings.fenceFor)

    writeSlot(dataKey, record.newest, token, savedAt, bytes)
    writeRecord(callAfterWrite, record)
    writeKeep(callAfterWrite, record, settings.keep)
    if mayExpire or record.dataUntil ~= NEVER then
      expireAt(key, record.fenceUntil)
      expireAt(dataKey, record.dataUntil)
    end
    for slot = oldest, record.newest - record.kept do
      dropSlot(dataKey, slot)
    end
    return record.version
  end
end
