-- A fleet's set is two keys in one slot. Times are microseconds on the server's clock.
--
-- names  a hash with one record for each name, and a header under the empty
--        field, which no name can be. It is the truth.
-- due    a sorted set: when a worker should next look at each name that is not
--        parked. It is only a schedule: a wrong time costs a look or a delay.
--
-- header  "FORMAT RUNNING PARKED TURN"
--   RUNNING, PARKED  how many records are in those states
--   TURN             when the takeovers begun so far are paid for
--
-- record  "STATE STAMP RUN TOKEN SUSPECT FAILURES AGAIN SINCE ERROR"
--   STATE     waiting, running or parked
--   STAMP     never repeats, and changes whenever the state does
--   RUN       the random id of the latest run, and TOKEN its lease's token
--   SUSPECT   the latest run that was counted as a crash
--   FAILURES  attempts used
--   AGAIN     1 if the name was added after the latest run began
--   SINCE     when the state began
--   ERROR     the last error: any bytes, to the end
local FORMAT = 1
local NONE = '-'

local function whole(n)
  return string.format('%.0f', n)
end

-- open reads the header. It raises an error, before anything is written, if
-- this code must not touch the set.
local function open(names, due)
  local time = redis.call('TIME')
  local set = {names = names, due = due, now = time[1] * 1000000 + time[2], running = 0, parked = 0, turn = 0}
  -- A sorted set of the wrong type must fail here, not between two writes.
  local first = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')
  set.first = tonumber(first[2])

  local header = redis.call('HGET', names, '')
  if not header then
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

-- close writes the header back, or deletes it with the last name.
local function close(set)
  local fields = redis.call('HLEN', set.names)
  if set.header and fields == 1 then
    redis.call('DEL', set.names)
  elseif fields > 0 then
    local header = table.concat({FORMAT, whole(set.running), whole(set.parked), whole(set.turn)}, ' ')
    if header ~= set.header then
      redis.call('HSET', set.names, '', header)
    end
  end
end

-- decode returns nil for a record that is missing or damaged.
local function decode(text)
  local state, stamp, run, token, suspect, failures, again, since, err =
    string.match(text or '', '^(%l+) (%S+) (%S+) (%d+) (%S+) (%d+) ([01]) (%d+) (.*)$')
  if not state then
    return nil
  end
  return {
    stored = state, state = state, stamp = stamp, run = run, token = token, suspect = suspect,
    failures = tonumber(failures), again = again == '1', since = tonumber(since), error = err,
  }
end

local function find(set, name)
  return decode(redis.call('HGET', set.names, name))
end

local function tally(set, state, change)
  if state == 'running' or state == 'parked' then
    set[state] = math.max(0, set[state] + change)
  end
end

local function save(set, name, r)
  redis.call('HSET', set.names, name, table.concat({
    r.state, r.stamp, r.run, r.token, r.suspect, whole(r.failures), r.again and '1' or '0', whole(r.since), r.error,
  }, ' '))
  tally(set, r.stored, -1)
  tally(set, r.state, 1)
  r.stored = r.state
end

local function forget(set, name, r)
  redis.call('HDEL', set.names, name)
  redis.call('ZREM', set.due, name)
  tally(set, r.stored, -1)
end

-- enter changes a record's state. id is the caller's random id; the clock keeps
-- the stamp new even if the same call is delivered again.
local function enter(set, r, state, id)
  r.state, r.stamp, r.since = state, id .. whole(set.now), set.now
  return r
end

-- fresh returns the record of a name that has not run.
local function fresh(set, id)
  return enter(set, {run = NONE, token = '0', suspect = NONE, failures = 0, again = false, error = ''}, 'waiting', id)
end

-- describe appends the nine words by which Go knows a record.
local function describe(reply, set, name, r, due)
  local words = {
    name, r.state, r.stamp, r.token, whole(r.failures), r.again and '1' or '0',
    whole(math.max(0, set.now - r.since)), whole(math.max(0, (tonumber(due) or 0) - set.now)), r.error,
  }
  for _, word in ipairs(words) do
    reply[#reply + 1] = word
  end
  return reply
end

-- schedule says when to look at a name. An idle worker sleeps until the first
-- due time that it knows of, so it needs a message only when that time falls.
-- The message is a hint, and a user may lack the right to publish it.
local function schedule(set, name, after, channel)
  local at = set.now + after
  redis.call('ZADD', set.due, whole(at), name)
  if not set.first or at < set.first then
    set.first = at
    redis.pcall('PUBLISH', channel, whole(after))
  end
end

-- unschedule is also how an operation on a full Redis gets in: after one write
-- that cannot grow memory, the rest of a script is let through.
local function unschedule(set, name)
  redis.call('ZREM', set.due, name)
end
