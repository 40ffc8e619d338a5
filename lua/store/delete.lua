-- delete removes a checkpoint and its history, and keeps the fence. Where there
-- is data, it works at maxmemory: Redis allows UNLINK, and then the rest.
--
-- Keys       the record, the data
-- Shared     see settings.lua
-- Arguments  as put, without the bytes
-- Replies    as put

-- include each, after-write, deadline, expiry, record, rules, settings, slots

local function deleter(settings)
  return function(key, dataKey, token, expect, entry, origin)
    local record, number = readRecord(key), tonumber(token)
    local refusal = judge(record, number, expect, entry, origin)
    if refusal then
      return refuse(record, refusal)
    end
    countWrite(record, number, entry)

    record.newest, record.kept, record.dataUntil = 0, 0, NEVER
    record.fenceUntil = deadlineAfter(nowMillis, settings.fenceFor)

    if hasSlots(dataKey) then
      redis.call('UNLINK', dataKey)
      writeRecord(callAfterWrite, record)
    else
      writeRecord(redis.call, record)
    end
    expireAt(key, record.fenceUntil)
    return record.version
  end
end

return each(deleter(readSettings(unpack(ARGV, 1, SETTING_COUNT))), 2, SETTING_COUNT)
