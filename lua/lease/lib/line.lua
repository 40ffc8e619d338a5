-- Brings the functions that read and write a name's line: a doubly linked list
-- of places, in the record's own hash. record.first is its first id, if any.
--
--   >ID, <ID  the ids after and before ID; ">" and "<" alone are the first and last; "" ends the list
--   @ID       the place's last heartbeat, "EXPIRES BEAT LISTENING"
--               BEAT       the waiter's own timestamp of the heartbeat that EXPIRES rests on
--               LISTENING  1 if this server saw its subscription then
--             PASSED_OVER comes before it while the place is passed over.
--   =ID       its request, "TTL DELAY TOKENS MINTOKEN CHANNELBYTES OWNERBYTES " then channel, owner and label.
--             A limit above 1 follows TOKENS with no space. A cohort's MINTOKEN is "00".
--   p         "ID UNTIL": the last place passed over. Until that time, a search for who is due starts after it.
--   b         when this record first had a line, by which a waiter knows one that was lost and made anew

-- include record

-- A leading zero, which leaves the time after it as it is.
local PASSED_OVER = '0'

-- No place lasts longer, so those that were passed over have by then expired or come back.
local PLACE_LIFE = 3000

-- listens is true, false, or nil when Redis will not say.
local listeners = {}
local function listens(channel)
  listeners[channel] = listeners[channel] or redis.pcall('PUBSUB', 'NUMSUB', channel) or {}
  local count = listeners[channel][2]
  return count and count > 0
end

local function hasPlace(record, id)
  return record.first and call('HGET', record.key, '@' .. id)
end

-- readPlace returns nil if the id has no place.
local function readPlace(record, id)
  if not record.first or id == '' then return nil end
  local fields = call('HMGET', record.key, '@' .. id, '=' .. id, '<' .. id, '>' .. id)
  local heartbeat, request = fields[1], fields[2]
  if not heartbeat then return nil end
  local expires, beat, listening = string.match(heartbeat, '^0?(%d+) (%d+) (%d)$')
  local ttl, delay, tokens, limit, minToken, channelBytes, ownerBytes, texts =
    string.match(request, '^(%d+) (%d+) (%a+)(%d*) (%d+) (%d+) (%d+) (.*)$')
  return {
    id = id, before = fields[3], after = fields[4],
    heartbeat = heartbeat, expires = expires + 0, beat = beat, listening = listening == '1',
    ttl = ttl + 0, delay = delay + 0, limit = limit == '' and 1 or limit + 0, tokens = tokens, minToken = minToken + 0,
    cohort = minToken == '00',
    channel = string.sub(texts, 1, channelBytes + 0),
    owner = string.sub(texts, channelBytes + 1, channelBytes + ownerBytes),
    label = string.sub(texts, channelBytes + ownerBytes + 1),
  }
end

local function readLastPlace(record)
  return record.first and readPlace(record, call('HGET', record.key, '<'))
end

local function readBirth(record)
  return call('HGET', record.key, 'b') or '0'
end

-- A place counts as listening only once this server has seen its subscription,
-- so a waiter that has none, or has it on another node, is never passed over.
local function newHeartbeat(period, beat, channel)
  return digits(nowMillis + period) .. ' ' .. beat .. (listens(channel) and ' 1' or ' 0')
end

local function appendPlace(record, last, request, heartbeat)
  local id, before = request.id, last and last.id or ''
  if not last then -- the state must say that there is a line before there is one
    record.first = id
    record.format.write(record)
    call('HSETNX', record.key, 'b', nowMicrosText)
  end
  local terms = string.format('%d %d %s%s %s %d %d ', request.ttl, request.delay,
    request.tokens, request.limit > 1 and digits(request.limit) or '', request.cohort and '00' or digits(request.minToken),
    #request.channel, #request.owner)
  call('HSET', record.key, '@' .. id, heartbeat, '=' .. id, terms .. request.channel .. request.owner .. request.label,
    '<' .. id, before, '>' .. id, '', '>' .. before, id, '<', id)
end

local function removePlace(record, place)
  local id = place.id
  call('HSET', record.key, '>' .. place.before, place.after, '<' .. place.after, place.before)
  call('HDEL', record.key, '@' .. id, '=' .. id, '<' .. id, '>' .. id)
  if place.before == '' then record.first = place.after ~= '' and place.after end
end

local function wasPassedOver(heartbeat)
  return string.sub(heartbeat, 1, 1) == PASSED_OVER
end

local function markPassedOver(record, place)
  if not wasPassedOver(place.heartbeat) then call('HSET', record.key, '@' .. place.id, PASSED_OVER .. place.heartbeat) end
end

-- readLastPassed returns the last place that was passed over, and until when that
-- holds. It returns nil if there is none, and false if the entry is out of date.
local function readLastPassed(record)
  local entry = call('HGET', record.key, 'p')
  if not entry then return nil end
  local id, expires = string.match(entry, '^(%S+) (%d+)$')
  local place = expires + 0 > nowMillis and readPlace(record, id)
  if place and wasPassedOver(place.heartbeat) then return place, expires + 0 end -- else its id has joined again
  return false
end

local function forgetLastPassed(record)
  call('HDEL', record.key, 'p')
end

local function writeLastPassed(record, place, expires)
  call('HSET', record.key, 'p', place.id .. ' ' .. digits(expires))
end

-- keepPlace gives an id's place a new heartbeat, and reports whether it has one. A
-- place that was passed over gets its turn back.
local function keepPlace(record, id, heartbeat)
  local earlier = hasPlace(record, id)
  if not earlier then return false end
  call('HSET', record.key, '@' .. id, heartbeat)
  if wasPassedOver(earlier) then forgetLastPassed(record) end
  return true
end

-- countPlaces leaves out expired places only in a short line. A long one would
-- cost too much to read.
local EXACT_COUNT = 16
local function countPlaces(record)
  if not record.first then return 0 end
  local fieldCount = call('HLEN', record.key) - 2 * (record.count or 0) -- format 2 has two for each holder
  for _, value in ipairs(call('HMGET', record.key, 's', 'n', 'f', 'e', 'g', 'o', 'l', 'h', '>', '<', 'p', 'b')) do
    if value then fieldCount = fieldCount - 1 end
  end
  local places = math.floor(fieldCount / 4)
  if places > EXACT_COUNT then return places end

  local id, live = record.first, 0
  while id ~= '' do
    local heartbeat, after = unpack(call('HMGET', record.key, '@' .. id, '>' .. id))
    if string.match(heartbeat, '^0?(%d+)') + 0 > nowMillis then live = live + 1 end
    id = after
  end
  return live
end
