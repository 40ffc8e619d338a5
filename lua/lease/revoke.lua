-- revoke: make a holder's next renewal fail. The name stays taken until the
-- holder releases it or the takeover delay ends, since its work may still run.
--
-- Key        the record
-- Arguments  token
-- Replies    "revoked"
--            a status, as in inspect.lua, when the token is not the holder's

function ops.revoke(key, token)
  load(key)
  if isFree() or r.token ~= tonumber(token) then return status() end
  writeDespiteMaxmemory()
  r.phase = REVOKED
  save()
  return 'revoked'
end
