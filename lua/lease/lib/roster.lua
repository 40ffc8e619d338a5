-- Brings roster: format 2, for up to MAX_LIMIT holders of any kind. Only this
-- file knows it.
--
--   s      the state, "2K SPENT TOKEN COUNT LEAST ATLEAST SOONEST LATEST LIFE"
--            2        the format
--            K        as in format 1
--            SPENT    the last id given back, or -
--            TOKEN    the last token granted
--            COUNT    how many slots are taken
--            LEAST    no holder's limit is lower, and ATLEAST of them have that one
--            SOONEST  every holder counts until this time, and none after LATEST
--            LIFE     no live holder's TTL and takeover delay come to more
--   h      a character for each slot: # taken, - vacant, ! vacant with no release
--   #SLOT  its holder, "PT ID TOKEN TTL DELAY SINCE LIMIT HOLDUNTIL", with P and T as in format 1
--   $ID    "SLOT OWNERBYTES " then that holder's owner and label
--
-- The state's tally spares a call from reading other holders than its own. Its
-- count may be too high and its least limit too low, never the other way round.
-- dropEnded makes it exact again.

local roster = {}

local TAKEN, VACANT, ABANDONED = '#', '-', '!'

local function stateExpiry(record)
  return expiryOf(record, record.latest - SHORT_LIFE, SHORT_LIFE)
end

function roster.read(record, state)
  local kept, spent, token, count, least, atLeast, soonest, latest, life =
    string.match(state, '^2(.) (%S+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
  if not kept then return false end
  record.kept, record.pinned, record.spent, record.token = kept == 'k', kept == 'p', spent ~= '-' and spent, token + 0
  record.count, record.least, record.atLeast = count + 0, least + 0, atLeast + 0
  record.soonest, record.latest, record.life = soonest + 0, latest + 0, life + 0
  readExtras(record)
  record.storedExpiry = stateExpiry(record)
  return true
end

function roster.write(record, ...)
  local state = string.format('2%s %s %s %d %d %d %s %s %d',
    pin(record), record.spent or '-', digits(record.token), record.count, record.least, record.atLeast,
    digits(record.soonest), digits(record.latest), record.life)
  writeState(record, state, stateExpiry(record), ...)
end

-- The tally

local function clearTally(record)
  record.count, record.least, record.atLeast = 0, MAX_LIMIT, 0
  record.soonest, record.latest, record.life = nowMillis, nowMillis, 0
end

local function tallyTimes(record, holder)
  local ends, life = countsUntil(holder), isLive(holder) and holder.ttl + holder.delay or 0
  if record.count == 1 then
    record.soonest, record.latest, record.life = ends, ends, life
  else
    record.soonest, record.latest = math.min(record.soonest, ends), math.max(record.latest, ends)
    record.life = math.max(record.life, life)
  end
end

local function tally(record, holder)
  record.count = record.count + 1
  if holder.limit < record.least then record.least, record.atLeast = holder.limit, 0 end
  if holder.limit == record.least then record.atLeast = record.atLeast + 1 end
  tallyTimes(record, holder)
end

local function tallyIsExact(record)
  return record.count == 0 or nowMillis < record.soonest and record.atLeast > 0
end

-- The slots

local function readSlots(record)
  record.slots = record.slots or call('HGET', record.key, 'h') or ''
  return record.slots
end

local function markSlot(record, slot, mark)
  local slots = readSlots(record)
  record.slots = string.sub(slots, 1, slot) .. mark .. string.sub(slots, slot + 2)
end

function roster.vacancy(record, limit)
  local slots = readSlots(record)
  if limit == 1 then return 0, string.find(slots, ABANDONED, 1, true) ~= nil end
  local at = string.find(slots, '[^#]') or #slots + 1 -- at most count + 1, and so within the limit
  return at - 1, string.sub(slots, at, at) == ABANDONED
end

-- The holders

local function parseHolder(slot, text)
  local phase, takeover, id, token, ttl, delay, since, limit, holdUntil =
    string.match(text, '^(.)(.) (%S+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
  return {
    id = id, token = token + 0, phase = phase, since = since + 0, ttl = ttl + 0, delay = delay + 0,
    takeover = takeover == 't', limit = limit + 0, slot = slot, holdUntil = holdUntil + 0,
  }
end

local function readHolder(record, slot)
  return parseHolder(slot, call('HGET', record.key, '#' .. slot))
end

local function writeHolder(record, holder, ...)
  call('HSET', record.key, '#' .. holder.slot, string.format('%s%s %s %s %d %d %s %d %s',
    holder.phase, holder.takeover and 't' or '-', holder.id, digits(holder.token), holder.ttl, holder.delay,
    digits(holder.since), holder.limit, digits(holder.holdUntil)), ...)
end

local function deleteHolder(record, holder, mark)
  call('HDEL', record.key, '#' .. holder.slot, '$' .. holder.id)
  markSlot(record, holder.slot, mark)
end

function roster.find(record, id)
  local entry = call('HGET', record.key, '$' .. id)
  return entry and readHolder(record, string.match(entry, '^%d+') + 0)
end

function roster.all(record)
  local marks, slots, fields, holders = readSlots(record), {}, {}, {}
  for at = 1, #marks do
    if string.sub(marks, at, at) == TAKEN then slots[#slots + 1], fields[#fields + 1] = at - 1, '#' .. at - 1 end
  end
  for i, text in ipairs(#fields > 0 and call('HMGET', record.key, unpack(fields)) or {}) do
    holders[i] = parseHolder(slots[i], text)
  end
  return holders
end

function roster.glance(record)
  if record.count == 0 or not tallyIsExact(record) then return nil end
  return readHolder(record, string.find(readSlots(record), TAKEN, 1, true) - 1), record.count
end

function roster.texts(record, holder)
  local ownerBytes, texts = string.match(call('HGET', record.key, '$' .. holder.id), '^%d+ (%d+) (.*)$')
  return string.sub(texts, 1, ownerBytes + 0), string.sub(texts, ownerBytes + 1)
end

-- While holders renew, this has work to do about once a TTL.
function roster.dropEnded(record)
  if tallyIsExact(record) then return end
  local ended = {}
  clearTally(record)
  for _, holder in ipairs(roster.all(record)) do
    if nowMillis < countsUntil(holder) then tally(record, holder) else ended[#ended + 1] = holder end
  end
  roster.write(record)
  for _, holder in ipairs(ended) do
    deleteHolder(record, holder, holder.phase == RELEASED and VACANT or ABANDONED)
  end
  if #ended > 0 then call('HSET', record.key, 'h', record.slots) end
end

function roster.occupancy(record)
  return record.count, record.least
end

-- The id is "*", since with several holders no single release shows that all have stopped.
function roster.outlook(record)
  return record.soonest, record.latest, record.life, '*', false
end

function roster.lastUsed(record)
  return record.latest
end

function roster.seat(record, holder, owner, label, predecessor)
  if predecessor then tallyTimes(record, holder) else tally(record, holder) end
  roster.write(record)
  if holder.limit == 1 then record.slots = '' end -- it has taken over from everyone
  markSlot(record, holder.slot, TAKEN)
  writeHolder(record, holder, 'h', record.slots, '$' .. holder.id, holder.slot .. ' ' .. #owner .. ' ' .. owner .. label)
  if predecessor then call('HDEL', record.key, '$' .. predecessor.id) end
end

function roster.relabel(record, holder, label)
  local owner = roster.texts(record, holder)
  call('HSET', record.key, '$' .. holder.id, holder.slot .. ' ' .. #owner .. ' ' .. owner .. label)
end

function roster.save(record, holder)
  tallyTimes(record, holder)
  roster.write(record)
  writeHolder(record, holder)
end

function roster.unseat(record, holder)
  record.count = record.count - 1
  if holder.limit == record.least then record.atLeast = record.atLeast - 1 end
  if record.count == 0 then clearTally(record) end
  roster.write(record)
  deleteHolder(record, holder, VACANT)
  call('HSET', record.key, 'h', record.slots)
end

-- Changing formats

-- adopt takes over a record of format 1, with its holder.
function roster.adopt(record)
  local holder = record.holder
  record.format, record.slots = roster, ''
  clearTally(record)
  if not holder then return end
  roster.seat(record, holder, sole.texts(record))
  sole.unseat(record)
  roster.dropEnded(record) -- the holder may have ended
end

-- narrow gives the record back to format 1, if nothing in it needs format 2.
function roster.narrow(record)
  if record.count > 0 or string.find(readSlots(record), ABANDONED, 1, true) then return end
  record.format, record.freedAt = sole, nil
  call('HDEL', record.key, 'h')
end
