-- Brings grantTo, extend, followTurn, collect, lossOf and the reply granted.
--
-- A request, and so a place, has id, ttl, delay, limit, tokens, minToken, owner and label.
-- One that takes a lease back has its token too.

-- include record, rules, age

local function holdEnd(hold)
  return hold > 0 and math.ceil(nowMicros / 1000) + hold or 0
end

-- A place of a cohort reserves a token for each of the others in the line, any of whom
-- may be its fellow. A line has four fields a place, and the rest of a record under eight, besides a counter's g.
local MOST_RESERVED = 128
local function tokensToReserve(record, request, token)
  if not (request.cohort and request.heartbeat) then return 0 end
  local fields = call('HLEN', record.key) - (record.kept and 1 or 0)
  return math.max(math.min(math.floor(fields / 4) - 2, MOST_RESERVED, MAX_TOKEN - token), 0)
end

-- grantTo makes a request a holder until a time, and returns that holder. The
-- record must admit it, unless it takes a predecessor's slot and minimum hold.
local function grantTo(record, request, phase, expires, hold, predecessor)
  local least = request.token or leastToken(record, request)
  if not least then error('the name has used up its tokens: reset it, as the guide to checkpoints describes', 0) end
  if request.limit > 1 or hold > 0 then widen(record) end

  local holder = {
    id = request.id, token = takeToken(record, least, tokensToReserve(record, request, least)), phase = phase,
    since = expires - request.ttl, ttl = request.ttl, delay = request.delay, limit = request.limit, holdUntil = holdEnd(hold),
  }
  if predecessor then
    holder.slot, holder.holdUntil = predecessor.slot, predecessor.holdUntil
  else
    holder.slot, holder.takeover = record.format.vacancy(record, request.limit)
  end
  local hadFloor = record.floor > 0
  record.token, record.floor = holder.token, 0
  record.kept = record.kept or request.tokens == 'counter' -- for good: that client counts on it
  record.pinned = record.pinned and request.limit > 1
  record.format.seat(record, holder, request.owner, request.label, predecessor)
  if hadFloor then deleteFloor(record) end
  noteGrant(record, holder)
  return holder
end

-- extend gives a live lease a full TTL from now, never less than it had. It
-- always writes, so that WAIT has something to wait for.
local function extend(record, holder)
  holder.phase, holder.since = HELD, math.max(holder.since, nowMillis)
  record.format.save(record, holder)
end

-- followTurn gives a holder the token of the member of its cohort who now has the lease,
-- if that is a later one of those that it reserved. It reports whether it did, and writes nothing.
local function followTurn(record, holder, token)
  local follows = holder and holder.limit == 1 and holder.token < token and token <= record.counter
  if follows then holder.token, record.token = token, token end
  return follows
end

-- lossOf says why a grant is not live, or returns nil. The id, by which holder
-- was found, proves ownership (L4). The token counts too, since after a loss of
-- data a late copy of the request can give the id a new one.
local function lossOf(record, id, holder, token)
  if holder and holder.token == token then
    if isLive(holder) then return nil end
    return holder.phase == REVOKED and 'revoked' or 'expired'
  end
  if record.spent == id and record.token == token then return 'expired' end
  return record.storedState and 'taken' or 'gone'
end

local function reservedBy(record, holder)
  return holder.limit == 1 and math.max(record.counter - holder.token, 0) or 0
end

local function granted(record, holder)
  local reserved = reservedBy(record, holder)
  if holder.slot == 0 and not holder.takeover and reserved == 0 then return holder.token end
  return { holder.takeover and 'takeover' or 'granted', holder.token, holder.slot, reserved }
end

-- collect answers a request whose id was granted or given back before, and
-- otherwise returns nil. A lease that was handed over starts its minimum hold
-- only here, so a dead waiter has none.
local function collect(record, id, hold)
  local holder = record.format.find(record, id)
  if not holder then return record.spent == id and 'lapsed' or nil end
  if not isLive(holder) then return 'lapsed' end
  if holder.phase == PROVISIONAL and hold > 0 then
    widen(record)
    holder.holdUntil = holdEnd(hold)
  end
  extend(record, holder)
  return granted(record, holder)
end
