-- heartbeat: keep a place, and collect the lease if it is due or was handed over.
-- It never makes a place, so one that arrives late cannot take a name for nobody.
--
-- Key        the record
-- Arguments  id
--            ttl
--            period  how long the place lasts from now
--            beat    when the waiter sent this, on its own clock; a hand-off quotes it
-- Replies    "granted TOKEN free|takeover"  for a full TTL from now
--            "waiting SIGHTING"             the place is kept
--            "absent SIGHTING"              the id has no place
--            "lapsed"                       the id was granted, and that lease is over

function ops.heartbeat(key, id, ttl, period, beat)
  load(key)
  writeDespiteMaxmemory()
  if r.id == id then
    return extend(tonumber(ttl)) and granted() or 'lapsed'
  end
  local line = theLine()
  local place = r.first ~= '' and line.place(id)
  if not place then return 'absent ' .. line.sighting() end
  return line.poll(place, tonumber(period), tonumber(beat))
end
