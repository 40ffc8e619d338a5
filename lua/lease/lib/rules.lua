-- The rules: when a lease is live, when its holder stops counting, who is
-- admitted, the next token, and who is due.
--
-- A holder has id, token, phase, since, ttl, delay, takeover, limit, slot and holdUntil.

-- include clock

local nowMillis = math.floor(nowMicros / 1000) -- all other times are in milliseconds

-- A provisional lease was handed over and is not yet extended. A holder that has
-- released is kept only for its minimum hold.
local HELD, PROVISIONAL, REVOKED, RELEASED = 'h', 'p', 'r', 'f'

-- A new server grants nothing while it settles, so that holders can take their leases back (L13).
local settling = string.find(conditions, 's')

local MAX_LIMIT = 1000
local MAX_TOKEN = 9007199254740991 -- the last integer that Lua counts exactly

local function expiresAt(holder)
  return holder.since + holder.ttl
end

-- Only a live lease can be extended. One that has ended stays so.
local function isLive(holder)
  return (holder.phase == HELD or holder.phase == PROVISIONAL) and nowMillis < expiresAt(holder)
end

-- A holder counts against the limit, and keeps its slot, until it releases or
-- its takeover delay ends (L5), and in any case for its minimum hold (L11).
local function countsUntil(holder)
  return math.max(holder.phase == RELEASED and 0 or expiresAt(holder) + holder.delay, holder.holdUntil)
end

-- The one rule for every kind of lease (L1): the holders must number fewer than
-- the newcomer's limit, and fewer than each of theirs.
local function admits(record, limit)
  local count, least = record.format.occupancy(record)
  return count < limit and count < least
end

-- A token is above every earlier one and the floor (L2). In clock mode it is
-- also at least the time, so it still grows when Redis has lost the record.
-- This is nil when the name has no token left.
local function leastToken(record, request)
  local least = math.max(record.counter + 1, record.token + 1, record.floor + 1,
    request.minToken, request.tokens == 'clock' and nowMicros or 0)
  return least <= MAX_TOKEN and least or nil
end

-- The next grant is due to the first place that is awake (L6). An expired place is
-- dropped. A deaf one, whose subscription was seen and is gone, has most likely
-- died: it is passed over, and keeps its turn in case it has not.
local AWAKE, EXPIRED, DEAF = 'awake', 'expired', 'deaf'
local function standing(place, listens)
  if place.expires <= nowMillis then return EXPIRED end
  if place.listening and listens(place.channel) == false then return DEAF end
  return AWAKE
end
