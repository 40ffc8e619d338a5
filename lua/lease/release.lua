-- release: give back whatever an id has, a lease or a place, and hand the name on.
--
-- Key        the record
-- Arguments  id
--            floor  optional: a store's fence, which the next token must exceed
-- Replies    "released" or "revoked", then " MESSAGE" if the hand-off was to the
--              sender's own client, which so needs no subscription to hear of it
--            "absent"  the id held no lease: it only waited, or this is a repeat

function ops.release(key, id, floor)
  load(key)
  writeDespiteMaxmemory()
  floor = floor and tonumber(floor) or 0
  local lift = floor > r.token and floor > r.floor
  if lift and senderTokens == 'counter' then r.kept = 'k' end

  if r.id == id and r.phase ~= FREE then
    local reply = r.phase == REVOKED and 'revoked' or 'released'
    if lift then r.token = floor end
    r.phase = FREE
    local first = r.first ~= '' and theLine().first()
    local message = first and theLine().handOff(first)
    if not message then
      save()
    elseif first.channel == senderChannel then
      return reply .. ' ' .. message
    end
    return reply
  end

  local place = r.first ~= '' and theLine().place(id)
  if place then theLine().remove(place) end
  if r.phase == FREE then
    -- The id stays behind, so that a grant which this release overtook is refused.
    if lift then r.token = floor end
    r.id = id
    save()
  elseif lift then
    r.floor = floor
    call('HSET', key, 'f', text(floor))
    save()
  end
  return 'absent'
end
