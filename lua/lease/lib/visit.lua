-- Brings isAsSeen, visit and the reply sighting: what a waiter does and learns when it calls.

-- include rules, holder, line, turns, ended

-- A sighting is { word, token, freeIn, renewable, birth, id, released, askIn }, and then, if
-- the record has the field of ended.lua, its id, its token and how long ago it was written.
--   freeIn     by when every holder stops counting, unless it is renewed
--   renewable  how long a renewal could keep the name from now, or 0
--   id         the sole holder's, or if released is 1, the last one given back
--   askIn      when the line may move with nothing published: 0 if the script stopped short
local function sighting(word, record, movement)
  local soonest, latest, renewable, id, released = record.format.outlook(record)
  local fields = call('HMGET', record.key, 'b', 'e')
  local reply = {
    word, record.token, math.max(latest - nowMillis, 0), renewable, fields[1] or '0', id, released and 1 or 0,
    movement == UNFINISHED and 0 or soonest > nowMillis and soonest - nowMillis or PLACE_LIFE,
  }
  if fields[2] then reply[9], reply[10], reply[11] = readEnded(fields[2]) end
  return reply
end

-- isAsSeen reports whether this is the record that a waiter last saw, and no
-- earlier copy of it. If not, Redis has lost a holder that may still be working,
-- and the waiter must get nothing until it has waited that holder out (L5).
-- seen is "BIRTH TOKEN", or "" before its first sighting.
local function isAsSeen(record, seen)
  if seen == '' then return true end
  local birth, token = string.match(seen, '^(%d+) (%d+)$')
  return birth == readBirth(record) and record.token >= token + 0
end

-- visit answers a waiter whose place was just kept, and moves the line if it can.
local function visit(record, id, hold)
  local holder
  local movement = moveLine(record, function(_, place)
    if place.id ~= id then return handOff(record, place) end
    holder = grantTo(record, place, HELD, nowMillis + place.ttl, hold)
    removePlace(record, place)
    return true
  end)
  return holder and granted(record, holder) or sighting('waiting', record, movement)
end
