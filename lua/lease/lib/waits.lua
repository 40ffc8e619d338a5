-- Brings firstPlaces and waitedFor: who is waiting, and for how long. They write nothing.

-- include line

-- firstPlaces returns up to `wanted` live places, from among the first `mostRead`.
local function firstPlaces(record, wanted, mostRead)
  local live, id = {}, record.first or ''
  for _ = 1, mostRead do
    local place = #live < wanted and readPlace(record, id)
    if not place then break end
    if place.expires > nowMillis then live[#live + 1] = place end
    id = place.after
  end
  return live
end

-- A beat counts from when its place was asked for, and the place lasts a period from that heartbeat.
local function waitedFor(place)
  local heartbeatAt = place.expires - math.min(place.ttl, PLACE_LIFE)
  return math.floor(place.beat / 1000) + math.max(nowMillis - heartbeatAt, 0)
end
