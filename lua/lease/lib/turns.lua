-- Brings joinLine, moveLine and handOff: how a line moves.

-- include rules, holder, line

-- One script deals with at most this many places, over all its names (L9). That counts
-- dead places, and every place that is served except the first of each name.
local placesLeft = 128

local function joinLine(record, request, heartbeat)
  -- Waiters that die behind a live one would pile up while the name is held.
  local last = readLastPlace(record)
  while last and last.expires <= nowMillis and placesLeft > 0 do
    placesLeft = placesLeft - 1
    removePlace(record, last)
    last = readPlace(record, last.before)
  end
  appendPlace(record, last, request, heartbeat)
end

-- advanceToDue removes expired places and passes over deaf ones. It returns the place
-- that the next grant is due to, or nil if there is none. It returns nil and true if
-- it stopped short: the next call goes on from there, and until then the name is
-- nobody else's to take.
local function advanceToDue(record)
  if not record.first then return nil end
  local lastPassed, skipUntil = readLastPassed(record)
  if lastPassed == false then forgetLastPassed(record) end
  local place = readPlace(record, lastPassed and lastPassed.after or record.first)
  local passed, stoppedShort
  while place do
    local state = standing(place, listens)
    if state == AWAKE then break end
    if placesLeft == 0 then
      place, stoppedShort = nil, true
      break
    end
    placesLeft = placesLeft - 1
    if state == EXPIRED then
      removePlace(record, place)
    else
      markPassedOver(record, place)
      passed = place
    end
    place = readPlace(record, place.after)
  end
  if passed then writeLastPassed(record, passed, skipUntil or nowMillis + PLACE_LIFE) end
  return place, stoppedShort
end

-- moveLine serves places in order for as long as the record admits them, and says
-- why it stopped. Nobody gets past a place that is not admitted, so readers cannot
-- starve a writer (L6). serve(record, place) grants to the place, or returns nil.
local CLEAR, BLOCKED, UNFINISHED = 'clear', 'blocked', 'unfinished'
local function moveLine(record, serve)
  local served = false
  record.format.dropEnded(record)
  while not settling and admits(record, MAX_LIMIT) do
    local due, stoppedShort = advanceToDue(record)
    if not due then return stoppedShort and UNFINISHED or CLEAR end
    if not admits(record, due.limit) then return BLOCKED end
    if served then
      if placesLeft == 0 then return UNFINISHED end
      placesLeft = placesLeft - 1
    end
    served = serve(record, due)
    if not served then return BLOCKED end
  end
  return BLOCKED
end

-- A message is only a hint, and the user may lack the right to publish it. A Cluster
-- copies a plain one to every node, so the name's shard channel is tried first.
local function publish(record, channel, message)
  if string.find(conditions, 'c') and redis.pcall('SPUBLISH', channel .. string.match(record.key, '{.*'), message) == 1 then return end
  redis.pcall('PUBLISH', channel, message)
end

-- handOff grants to a place until that place would have expired, so that a dead
-- waiter costs little. It publishes and returns "ID BEAT granted TOKEN free|takeover",
-- then the slot and the tokens reserved, as far as they are not 0.
local function handOff(record, place)
  if not leastToken(record, place) then return nil end -- its own heartbeat tells it so
  local holder = grantTo(record, place, PROVISIONAL, place.expires, 0)
  removePlace(record, place)
  local reserved = reservedBy(record, holder)
  local message = table.concat({
    place.id, place.beat, 'granted', digits(holder.token), holder.takeover and 'takeover' or 'free',
    (holder.slot > 0 or reserved > 0) and digits(holder.slot) or nil, reserved > 0 and digits(reserved) or nil,
  }, ' ')
  publish(record, place.channel, message)
  return message
end
