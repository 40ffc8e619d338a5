-- retake: renew an exclusive lease on a server that has replaced its own, and take it back,
-- with its token, if this server has lost it (L13).
--
-- Shared     ttl, delay, owner, tokens, label
--            hold       what is left of the minimum hold
--            notAfter   from this time on, it takes nothing back
-- Key        the record
-- Arguments  id, token
--            grantedAt  on this server's clock, in microseconds, no later than the holder got the lease
-- Replies    "retaken", or as from renew

-- include shortcut, plain-renew

-- plainRetaker returns the shortcut, for a plain lease whose record is whole or is missing.
local function plainRetaker(ttl, delay, owner, tokens, label, hold, notAfter)
  local plain = tokens == 'clock' and label == '' and hold == '0' and ttl + delay <= SHORT_LIFE
  if not plain or plainNow >= notAfter + 0 or string.find(conditions, 'p') then return nil end
  local terms = ' ' .. ttl .. ' ' .. delay .. ' ' .. plainNowText

  return function(key, id, token)
    local lease = id .. ' ' .. token
    local ended = lease .. ' ' .. plainNowText -- as ended.lua has it
    if redis.call('HLEN', key) > 0 then
      return plainRenew(key, id, token) and redis.call('HSET', key, 'e', ended) and 'renewed'
    end
    if token + 0 < 1e15 or token + 0 > nowMicros then return nil end
    if type(redis.pcall('HSET', key, 's', '1h--- ' .. lease .. terms, 'o', owner, 'n', token, 'e', ended)) ~= 'number' then return nil end
    expireOrUndo(key, plainExpiry)
    return 'retaken'
  end
end

local function retaker(ttl, delay, owner, tokens, label, hold, notAfter)
  -- include maxmemory, rules, holder, line, ended

  -- A clock token tells when it was granted. The two servers' clocks may differ by this much
  -- before an earlier grant is taken for a later one.
  local SLACK = 100000

  -- isEarlier reports whether all that the record has came before a grant, and has expired.
  -- Tokens alone cannot tell, since a counter starts again and a new clock may be behind.
  local function isEarlier(record, token, grantedAt)
    for _, holder in ipairs(record.format.all(record)) do
      if nowMillis < math.max(expiresAt(holder), holder.holdUntil) then return false end
    end
    if math.max(record.token, record.counter, record.floor) >= token then return false end
    if record.token == 0 then return true end
    return record.token < grantedAt + SLACK and (not record.kept or (record.format.lastUsed(record) + 1) * 1000 <= grantedAt)
  end

  local function seat(record, id, token)
    for _, holder in ipairs(record.format.all(record)) do record.format.unseat(record, holder) end
    local request = { id = id, token = token, ttl = ttl + 0, delay = delay + 0, limit = 1, tokens = tokens, owner = owner, label = label }
    grantTo(record, request, HELD, nowMillis + ttl, hold + 0)
    local place = readPlace(record, id) -- from when it waited
    if place then removePlace(record, place) end
  end

  return function(key, id, token, grantedAt)
    local record = readRecord(key)
    writeDespiteMaxmemory(key)
    token = token + 0
    local holder = record.format.find(record, id)
    local followed = followTurn(record, holder, token)
    local loss = lossOf(record, id, holder, token)
    if not loss then
      extend(record, holder)
      if followed then record.format.relabel(record, holder, label) end
      writeEnded(key, id, token)
      return 'renewed'
    end

    if nowMillis >= notAfter + 0 then return loss end
    if holder then -- the server lacks only its renewals
      if loss ~= 'expired' or holder.phase == RELEASED then return loss end
      extend(record, holder)
    else
      if record.spent == id or readEnded(call('HGET', key, 'e')) == id or not isEarlier(record, token, grantedAt + 0) then return loss end
      seat(record, id, token)
    end
    writeEnded(key, id, token)
    return 'retaken'
  end
end

return eachWithShortcut(plainRetaker(unpack(ARGV, 1, 7)), retaker, 7, 3)
