-- Brings the replies status and statusOf, and countedHolders. They write nothing.

-- include rules, line

local function isHeld(holder)
  return holder.phase ~= RELEASED and nowMillis < expiresAt(holder)
end

local function countedHolders(record)
  local counted = {}
  for _, holder in ipairs(record.format.all(record)) do
    if nowMillis < countsUntil(holder) then counted[#counted + 1] = holder end
  end
  return counted
end

-- A status is { "free"|"held"|"cooling", token, waiters } and, if the name is free,
-- 1 if its key is still pinned. Otherwise it goes on with
--   remaining  until expiry when held, and until the holder stops counting when cooling
--   ttl, delay, revoked, provisional, released, owner, label, limit, slot
--   holders    how many count
--   the name's last token
local function statusOf(record, holder, count, waiters)
  local held, owner, label = isHeld(holder), record.format.texts(record, holder)
  return {
    held and 'held' or 'cooling', holder.token, waiters,
    (held and expiresAt(holder) or countsUntil(holder)) - nowMillis, holder.ttl, holder.delay,
    holder.phase == REVOKED and 1 or 0, holder.phase == PROVISIONAL and 1 or 0, holder.phase == RELEASED and 1 or 0,
    owner, held and label or '', holder.limit, holder.slot, count, record.token,
  }
end

-- A name's status is that of its first holder by slot, preferring one that is not cooling.
local function status(record)
  local shown, count = record.format.glance(record)
  if not (shown and isHeld(shown)) then
    local holders = countedHolders(record)
    shown, count = holders[1], #holders
    for i = count, 1, -1 do
      if isHeld(holders[i]) then shown = holders[i] end
    end
  end
  if not shown then return { 'free', record.token, countPlaces(record), record.pinned and 1 or 0 } end
  return statusOf(record, shown, count, countPlaces(record))
end
