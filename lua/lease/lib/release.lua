-- Brings releaser, the general way of the script release.lua. It takes that script's
-- shared arguments, and returns a function of (key, id, token).

local function releaser(channel, floor, tokens, kind)
  -- include maxmemory, rules, holder, line, turns, ended

  floor = (floor or 0) + 0

  local function outcomeFor(record, id, holder, token)
    if holder and holder.phase == RELEASED or not holder and record.spent == id then return 'repeated' end
    if not holder or holder.token ~= token then
      return (record.token == 0 or not record.kept and record.token < token) and 'gone' or 'taken'
    end
    return holder.phase == REVOKED and 'revoked' or 'released'
  end

  local function letGo(record, holder, token)
    if holder.phase == RELEASED then return end
    if holder.token == token and nowMillis < holder.holdUntil then
      holder.phase = RELEASED
      record.format.save(record, holder)
    else
      record.format.unseat(record, holder)
    end
  end

  return function(key, id, token)
    local record = readRecord(key)
    local holder = record.format.find(record, id)
    followTurn(record, holder, token + 0)
    local reply = { outcomeFor(record, id, holder, token + 0), 0 }
    writeDespiteMaxmemory(key)

    record.spent = id
    local place = not holder and readPlace(record, id)
    if place then removePlace(record, place) end
    if holder then letGo(record, holder, token + 0) end
    local least = tokens == 'counter' and math.max(floor, token + 0) or floor -- a counter that fell learns of the token
    if least > record.token and least > record.floor then
      record.kept = record.kept or tokens == 'counter'
      writeFloor(record, least)
    end

    local lastToken = record.token
    local movement = moveLine(record, function(_, due)
      local message = handOff(record, due)
      if due.channel == channel then reply[#reply + 1] = message end
      return message
    end)
    if record.token == lastToken then -- else a hand-off has written the record
      if record.format ~= sole then record.format.narrow(record) end
      record.format.write(record)
    end
    if token ~= '0' and kind ~= 'other' then -- somebody may be waiting this holder out
      if reply[1] == 'taken' or reply[1] == 'gone' then
        writeEnded(key, id, lastToken < token + 0 and token + 0 or 0)
      elseif settling and reply[1] ~= 'repeated' then
        writeEnded(key, id, token + 0)
      end
    end
    reply[2] = movement == UNFINISHED and 1 or 0
    return reply
  end
end
