-- renew: extend a live lease to its full TTL from now.
--
-- Shared     nothing, or the label of a cohort's member, whose token may be a reserved one
-- Key        the record
-- Arguments  id, token
-- Replies    "renewed"
--            "expired", "revoked"  the lease is over, and stays so
--            "taken"               the record is about another grant
--            "gone"                there is no record

-- include shortcut, plain-renew

local function renewer(label)
  -- include maxmemory, rules, holder

  return function(key, id, token)
    local record = readRecord(key)
    writeDespiteMaxmemory(key)
    local holder = record.format.find(record, id)
    local followed = label and followTurn(record, holder, token + 0)
    local loss = lossOf(record, id, holder, token + 0)
    if loss then return loss end
    extend(record, holder)
    if followed then record.format.relabel(record, holder, label) end
    return 'renewed'
  end
end

return eachWithShortcut(not string.find(conditions, 'p') and plainRenew, renewer, #ARGV - 2 * #KEYS, 2)
