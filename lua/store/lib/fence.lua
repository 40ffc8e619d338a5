-- Brings fencer, which returns the operation behind the script fence.lua.

-- include deadline, expiry, last, record, rules

local function fencer(settings)
  local readLast = lastReader()
  return function(key, dataKey, token, sized)
    local record = readRecord(key)
    token = tonumber(token)
    if isFenced(record, token) then
      return { 'fenced', record.fence }
    end
    local last, refusal = readLast(dataKey, record, sized)
    if refusal then
      return refusal
    end

    -- With no data to outlive, the fence lasts from now. That never cuts short
    -- the time that another client asked for.
    local deadline = deadlineAfter(nowMillis, settings.fenceFor)
    local isLater = record.fenceUntil ~= NEVER and (deadline == NEVER or deadline > record.fenceUntil)
    local extend = not last and (record.new or isLater)
    if extend then
      record.fenceUntil = deadline
    end
    record.fence = token

    -- This writes even if the token is the same, so that WAIT covers a repeat.
    writeRecord(redis.call, record)
    if extend then
      -- Near to eviction, a key is safe only with no expiry. The name's next write gives it one.
      expireAt(key, string.find(conditions, 'p') and NEVER or record.fenceUntil)
    end
    return { last and 'found' or 'empty', record.version, record.fence, last }
  end
end
