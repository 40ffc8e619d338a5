-- Brings HEADER, openSet, closeSet, alarmsOutliveRecords, allowWhenFull and timeAt.
-- Only this file knows the header.
--
-- A fleet's set is four keys in one slot. Times are microseconds on the server's clock.
--   names   a hash with a record for each name (see record.lua), and the header
--           under the empty field, which no name can be. It is the truth.
--   due     a sorted set (see schedule.lua)
--   alarms  a sorted set (see alarms.lua)
--   idle    a sorted set (see workers.lua)
--
-- The header is "FORMAT RUNNING PARKED TURN":
--   RUNNING, PARKED  how many records are in those states
--   TURN             when the takeovers begun so far are paid for

-- include digits

local FORMAT = 1
local HEADER = ''

-- Returns the time at a rank, from 0, of a sorted set, or nil past its end.
local function timeAt(key, rank)
  local _, score = unpack(redis.call('ZRANGE', key, rank, rank, 'WITHSCORES'))
  return score and tonumber(score)
end

-- Raises an error, before anything is written, if this code must not touch the set.
-- The result is all that the other files know of a call: its keys, its time,
-- and the channel for its messages, if it sends any.
local function openSet(keys, now, channel)
  local set = {
    names = keys[1], due = keys[2], alarms = keys[3], idle = keys[4], now = now, channel = channel,
    running = 0, parked = 0, turn = 0, restored = 0,
  }
  -- A sorted set of the wrong type must fail here, not between two writes.
  set.firstDue, set.firstAlarm = timeAt(set.due, 0), timeAt(set.alarms, 0)

  local header = redis.call('HGET', set.names, HEADER)
  if not header then
    set.recordsLost = set.firstAlarm ~= nil
    return set
  end
  local format = tonumber(string.match(header, '^%d*'))
  if format and format > FORMAT then
    error('the set has format ' .. format .. ' and this program knows only ' .. FORMAT .. ': upgrade it', 0)
  end
  local running, parked, turn = string.match(header, '^%d+ (%d+) (%d+) (%d+)$')
  if not running then
    error('the header of the set is damaged: delete the set and refill it', 0)
  end
  set.header, set.running, set.parked, set.turn = header, tonumber(running), tonumber(parked), tonumber(turn)
  return set
end

-- Reports whether an alarm with no record is a sleeper whose record Redis lost.
-- Alarms with no header prove such a loss. Once there is a header again, an alarm
-- under the empty name remembers it, until the others have fired.
local function alarmsOutliveRecords(set)
  return set.recordsLost or redis.call('ZSCORE', set.alarms, HEADER) ~= false
end

-- Writes the header back, or deletes it with the last name. So go any alarms that
-- no longer count.
local function closeSet(set)
  if redis.call('HLEN', set.names) == (set.header and 1 or 0) then
    if set.header then
      redis.call('DEL', set.names)
    end
    if set.firstAlarm and not alarmsOutliveRecords(set) then
      redis.call('DEL', set.alarms)
    end
    return
  end
  local header = table.concat({ FORMAT, digits(set.running), digits(set.parked), digits(set.turn) }, ' ')
  if header ~= set.header then
    redis.call('HSET', set.names, HEADER, header)
  end
  local lastAlarm = set.recordsLost and timeAt(set.alarms, -1)
  if lastAlarm then
    redis.call('ZADD', set.alarms, digits(lastAlarm + 1), HEADER)
  end
end

-- Lets an operation work at maxmemory, so that names already in the set can
-- finish. It removes nothing, but after one write that cannot grow memory,
-- Redis lets the rest of a script through.
local function allowWhenFull(set)
  redis.call('ZREM', set.due, HEADER)
end
