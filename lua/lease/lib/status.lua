-- Brings the replies status and statusOf, countedHolders and describeLine. They write nothing.

-- include rules, line, age, waits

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

-- describeLine returns how many wait, and how long the first of them has and its owner.
local function describeLine(record)
  local first = firstPlaces(record, 1, EXACT_COUNT)[1]
  return countPlaces(record), first and waitedFor(first) or 0, first and first.owner or ''
end

-- A status is { "free"|"held"|"cooling", token }, what describeLine returns and, if the name is free,
-- 1 if its key is still pinned. Otherwise it goes on with
--   remaining  until expiry when held, and until the holder stops counting when cooling
--   ttl, delay, revoked, provisional, released, owner, label, limit, slot
--   holders    how many count
--   the name's last token
--   how long ago it was granted, or 0 if that is not known
local function statusOf(record, holder, count, waiters, waited, firstWaiter)
  local held, owner, label = isHeld(holder), record.format.texts(record, holder)
  return {
    held and 'held' or 'cooling', holder.token, waiters, waited, firstWaiter,
    (held and expiresAt(holder) or countsUntil(holder)) - nowMillis, holder.ttl, holder.delay,
    holder.phase == REVOKED and 1 or 0, holder.phase == PROVISIONAL and 1 or 0, holder.phase == RELEASED and 1 or 0,
    owner, held and label or '', holder.limit, holder.slot, count, record.token, heldFor(record, holder),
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
  if shown then return statusOf(record, shown, count, describeLine(record)) end
  local waiters, waited, firstWaiter = describeLine(record)
  return { 'free', record.token, waiters, waited, firstWaiter, record.pinned and 1 or 0 }
end
