-- resume: take over a live lease that its holder exported, ahead of the line.
-- The exported id then holds nothing, which is why a handle works once (L12).
--
-- Shared     ttl, delay, owner, tokens, minToken, label
-- Key        the record
-- Arguments  id                 random, and the same in every copy of this request
--            exportedId, token  from the handle
-- Replies    granted, as from grant
--            a loss, as from renew

-- include each, rules, holder

local function resumer(ttl, delay, owner, tokens, minToken, label)
  local request = { ttl = ttl + 0, delay = delay + 0, owner = owner, tokens = tokens, minToken = minToken + 0, label = label }

  return function(key, id, exportedId, token)
    local record = readRecord(key)
    local again = collect(record, id, 0) -- a resend
    if again then return again == 'lapsed' and 'expired' or again end

    local exported = record.format.find(record, exportedId)
    local loss = lossOf(record, exportedId, exported, token + 0)
    if loss then return loss end
    request.id, request.limit = id, exported.limit
    return granted(record, grantTo(record, request, HELD, nowMillis + request.ttl, 0, exported))
  end
end

return each(resumer(unpack(ARGV, 1, 6)), 1, 6)
