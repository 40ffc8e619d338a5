-- heartbeat: keep a place, and collect the lease if it is due or was handed over.
-- It never makes a place, so one that arrives late cannot take a name for nobody.
--
-- Shared     period   how long a place lasts from now
--            channel  where the sender hears of hand-offs
--            hold     the minimum hold, which starts when the lease is collected
-- Key        the record
-- Arguments  id
--            beat     when the waiter sent this, on its own clock; the hand-off message includes this time
--            seen     what it last saw of the record
-- Replies    as from grant: granted, "waiting" or "lapsed"
--            a sighting, "absent"  the id has no place, or the record is not as seen

-- include each, maxmemory, rules, holder, line, visit

local function placeKeeper(period, channel, hold)
  -- A long line sends heartbeats by the thousand. While its name is full, they
  -- change nothing but their own places, and so share one reading of the record.
  local full, waiting

  return function(key, id, beat, seen)
    local heartbeat = newHeartbeat(period, beat, channel)
    if full and full.key == key and keepPlace(full, id, heartbeat) then return waiting end
    full = nil

    local record = readRecord(key)
    if not isAsSeen(record, seen) then return sighting('absent', record) end
    writeDespiteMaxmemory(key)
    local collected = collect(record, id, hold)
    if collected then return collected end
    if not keepPlace(record, id, heartbeat) then return sighting('absent', record) end
    record.format.dropEnded(record)
    if admits(record, MAX_LIMIT) then return visit(record, id, hold) end
    full, waiting = record, sighting('waiting', record)
    return waiting
  end
end

return each(placeKeeper(ARGV[1] + 0, ARGV[2], ARGV[3] + 0), 1, 3)
