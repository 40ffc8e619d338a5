-- grant: take a name if it is free and nobody is ahead, or else join its line.
--
-- Key        the record
-- Arguments  id        random, and the same in every copy of this request
--            terms     "TTL DELAY PERIOD MINTOKEN"; PERIOD is how long a place lasts, and 0 never joins
--            label     optional
--            beat      optional: the sender's timestamp, as in heartbeat.lua
-- Replies    "granted TOKEN free|takeover"  for a full TTL from now
--            "waiting SIGHTING"             the id has a place
--            "lapsed"                       the id was granted or given back before, and is spent
--            a status, as in inspect.lua    the name is taken, and PERIOD is 0

do
  local parsed, ttl, delay, period, minToken -- a batch's terms are nearly always the same

  function ops.grant(key, id, terms, label, beat)
    if terms ~= parsed then
      local a, b, c, d = match(terms, '^(%d+) (%d+) (%d+) (%d+)$')
      parsed, ttl, delay, period, minToken = terms, tonumber(a), tonumber(b), tonumber(c), tonumber(d)
    end
    load(key)
    if r.id == id then
      return extend(ttl) and granted() or 'lapsed'
    end

    if r.first ~= '' then
      local line = theLine()
      local place = line.place(id)
      if place then return line.poll(place, period, tonumber(beat or 0)) end
      local first = isFree() and line.first()
      if first and not line.handOff(first) then outOfTokens() end
    end

    if isFree() then
      local token = nextToken(senderTokens, minToken) or outOfTokens()
      setHolder(HELD, id, token, senderTokens, now + ttl, ttl, delay, sender, label or '')
      return granted()
    end
    if period == 0 then return status() end
    theLine().join(id, ttl, delay, period, minToken, label or '', tonumber(beat or 0))
    return 'waiting ' .. theLine().sighting()
  end
end
