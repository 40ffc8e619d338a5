-- renew: extend a live lease to a full TTL from now.
--
-- Key        the record
-- Arguments  id
--            ttl
-- Replies    "renewed"
--            "expired", "revoked"  the lease is over, and stays so
--            "taken"               the record is about another grant
--            "gone"                there is no record

function ops.renew(key, id, ttl)
  load(key)
  writeDespiteMaxmemory()
  if r.id ~= id then return r.id == '' and 'gone' or 'taken' end
  if extend(tonumber(ttl)) then return 'renewed' end
  return r.phase == REVOKED and 'revoked' or 'expired'
end
