-- delete removes a checkpoint and its history, and keeps the fence.
--
-- Keys       the record, the data
-- Arguments  token; the version it replaces, or "any"; window entry
-- Replies    as put

function ops.delete(key, dataKey, token, expect, entry)
  local r = readRecord(key, true)
  local verdict = admit(key, r, token, expect, entry)
  if verdict then
    return verdict
  end

  r.newest, r.kept, r.dataUntil = 0, 0, 0
  r.fenceUntil = after(now(), fenceFor)

  -- UNLINK goes first because Redis allows it at maxmemory, and then the rest.
  local write = call
  if hasData(dataKey) then
    call('UNLINK', dataKey)
    write = callAfterWrite
  end
  writeRecord(write, key, r)
  expireAt(key, r.fenceUntil)
  return r.version
end
