-- status describes the record in hand, as inspect.lua documents.
local function status()
  local waiters = r.first ~= '' and theLine().count() or 0
  if isFree() then
    return { 'free', r.token, 0, 0, waiters, '', '', '', 0 }
  end
  local holder = call('HMGET', r.key, 'o', 'l', 't')
  local ttl = tonumber(holder[3] or 0)
  local note = r.phase == REVOKED and 'revoked' or r.phase == PROVISIONAL and 'provisional' or ''
  if now < r.deadline then
    return { 'held', r.token, r.deadline - now, r.delay, waiters, note, holder[1] or '', holder[2] or '', ttl }
  end
  return { 'cooling', r.token, r.deadline + r.delay - now, r.delay, waiters, note, holder[1] or '', '', ttl }
end
