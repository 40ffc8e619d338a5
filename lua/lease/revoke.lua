-- revoke: make a holder's next renewal fail, and tell it so. The name stays taken until
-- the holder releases it or the takeover delay ends, since its work may still run.
-- If the lease is over already, this ends what is left of its minimum hold.
--
-- Shared     channel  where every holder hears of revocations
-- Key        the record
-- Argument   token
-- Replies    "revoked"
--            a status, when the token is not a holder's

-- include each, maxmemory, rules, status

local function revoker(channel)
  local function revoke(record, holder)
    writeDespiteMaxmemory(record.key)
    if holder.phase == RELEASED then return record.format.unseat(record, holder) end
    if not isHeld(holder) then holder.holdUntil = 0 end
    holder.phase = REVOKED
    record.format.save(record, holder)
    redis.pcall('PUBLISH', channel, holder.id .. ' revoked') -- only a hint, and the user may lack the right
  end

  return function(key, token)
    local record = readRecord(key)
    for _, holder in ipairs(countedHolders(record)) do
      if holder.token == token + 0 then
        revoke(record, holder)
        return 'revoked'
      end
    end
    return status(record)
  end
end

return each(revoker(ARGV[1]), 1, 1)
