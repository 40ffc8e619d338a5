-- The line: a doubly linked list of places, in the record's own hash.
--
--   >ID, <ID  the ids after and before ID; ">" and "<" alone are the first and last; "" ends the list
--   @ID       the place's pulse, "EXPIRES BEAT LISTENING"
--   =ID       what it asked for, "TTL DELAY TOKENS MINTOKEN CHANNELBYTES OWNERBYTES " then channel, owner and label
--   b         when this record first had a line, by which a waiter knows a record that was lost and made anew
--
-- BEAT is the waiter's own timestamp of the heartbeat that EXPIRES rests on.

-- Making functions costs time on every call, and most calls meet no line.
local lineFunctions
local function theLine()
  if lineFunctions then return lineFunctions end
  local line = {}
  lineFunctions = line

  -- listens is true, false, or nil when Redis will not say.
  local listeners = {}
  local function listens(channel)
    if listeners[channel] == nil then
      listeners[channel] = redis.pcall('PUBSUB', 'NUMSUB', channel) or {}
    end
    local count = listeners[channel][2]
    return count and count > 0
  end

  function line.place(id)
    local fields = call('HMGET', r.key, '@' .. id, '=' .. id, '<' .. id, '>' .. id)
    if not fields[1] then return nil end
    local expires, beat, listening = match(fields[1], '^(%d+) (%d+) (%d)$')
    local ttl, delay, tokens, minToken, channelBytes, ownerBytes, channelAt =
      match(fields[2], '^(%d+) (%d+) (%a+) (%d+) (%d+) (%d+) ()')
    local ownerAt = channelAt + channelBytes
    local labelAt = ownerAt + ownerBytes
    return {
      id = id, before = fields[3], after = fields[4],
      expires = tonumber(expires), beat = tonumber(beat), listening = listening == '1',
      ttl = tonumber(ttl), delay = tonumber(delay), tokens = tokens, minToken = tonumber(minToken),
      channel = fields[2]:sub(channelAt, ownerAt - 1),
      owner = fields[2]:sub(ownerAt, labelAt - 1),
      label = fields[2]:sub(labelAt),
    }
  end

  function line.remove(place)
    local id = place.id
    call('HSET', r.key, '>' .. place.before, place.after, '<' .. place.after, place.before)
    call('HDEL', r.key, '@' .. id, '=' .. id, '<' .. id, '>' .. id)
    if place.before == '' then r.first = place.after end
  end

  -- A place counts as listening only once this server has seen its subscription,
  -- so a waiter that has none, or has it on another node, is never passed over.
  local function pulse(expires, beat)
    return text(expires) .. ' ' .. text(beat) .. (listens(senderChannel) and ' 1' or ' 0')
  end

  function line.join(id, ttl, delay, period, minToken, label, beat)
    -- Waiters that die behind a live one would pile up while the name is held.
    local last = r.first ~= '' and line.place(call('HGET', r.key, '<'))
    while last and last.expires <= now do
      line.remove(last)
      last = last.before ~= '' and line.place(last.before)
    end

    local before = last and last.id or ''
    local asked = table.concat({ text(ttl), text(delay), senderTokens, text(minToken),
      #senderChannel, #sender, senderChannel .. sender .. label }, ' ')
    call('HSET', r.key, '@' .. id, pulse(now + period, beat), '=' .. id, asked,
      '<' .. id, before, '>' .. id, '', '>' .. before, id, '<', id)
    if before == '' then
      call('HSETNX', r.key, 'b', text(nowMicros))
      r.first = id
      save()
    end
  end

  -- Heartbeats can arrive out of order, so neither number ever falls.
  function line.keep(place, period, beat)
    call('HSET', r.key, '@' .. place.id, pulse(math.max(place.expires, now + period), math.max(place.beat, beat)))
  end

  -- first finds who is due a free name, dropping expired places on the way.
  -- The caller, if it has a place, is alive whatever its pulse says.
  function line.first(caller)
    local id = r.first
    while id ~= '' do
      local place = line.place(id)
      if id == caller then return place end
      if place.expires <= now then
        line.remove(place)
      elseif not (place.listening and listens(place.channel) == false) then
        return place
      end
      id = place.after
    end
    return nil
  end

  -- handOff grants to a place until that place would have expired, so that a
  -- dead waiter costs little. It returns the message, or nil without a token.
  function line.handOff(place)
    local token = nextToken(place.tokens, place.minToken)
    if not token then return nil end
    line.remove(place)
    setHolder(PROVISIONAL, place.id, token, place.tokens, place.expires, place.ttl, place.delay, place.owner, place.label)
    local message = place.id .. ' ' .. text(place.beat) .. ' ' .. granted()
    redis.pcall('PUBLISH', place.channel, message) -- a hint, and the user may lack the right
    return message
  end

  -- sighting is what a waiter learns of the name: "TOKEN FREEIN BIRTH PHASE ID".
  function line.sighting()
    local freeIn = isFree() and 0 or r.deadline + r.delay - now
    return table.concat({ text(r.token), text(freeIn), call('HGET', r.key, 'b') or '0',
      r.phase == FREE and 'released' or 'unreleased', r.id }, ' ')
  end

  -- poll is a waiter's visit: it keeps the place, and moves the line if the name is free.
  function line.poll(place, period, beat)
    if isFree() then
      local first = line.first(place.id)
      if first.id == place.id then
        local token = nextToken(first.tokens, first.minToken) or outOfTokens()
        line.remove(first)
        setHolder(HELD, first.id, token, first.tokens, now + first.ttl, first.ttl, first.delay, first.owner, first.label)
        return granted()
      end
      if not line.handOff(first) then outOfTokens() end
    end
    line.keep(place, period, beat)
    return 'waiting ' .. line.sighting()
  end

  -- count is exact for a line of up to 256. A longer one would cost too much
  -- to read, and its count includes expired places that are not yet dropped.
  function line.count()
    local places = math.floor((call('HLEN', r.key) - 7) / 4)
    if places > 256 then return places end
    local fields, live = call('HGETALL', r.key), 0
    for i = 1, #fields, 2 do
      if fields[i]:sub(1, 1) == '@' and tonumber(match(fields[i + 1], '^%d+')) > now then live = live + 1 end
    end
    return live
  end

  return line
end
