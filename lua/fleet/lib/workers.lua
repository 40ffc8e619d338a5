-- Brings wakeWorkers, notifyRun and placeWorker. Only this file knows whom a
-- message goes to. Messages are hints, and a user may lack the right to publish.
--
-- The sorted set idle has the ids of the workers that have room and listen. The
-- highest two are on call: only they are told when a name is due, so that a name
-- costs the same however many workers are idle. The others poll. A score in the
-- future is the end of a term on call, which each claim renews. A worker that
-- freezes therefore sinks below those that poll.

-- include digits

local ON_CALL = 2
local MOST_TRIED = 16 -- in one call

-- Returns how many heard it, or an error. A worker's own channel has the set's
-- hash tag, so on Cluster it is on this node, whose listeners alone are counted.
local function tell(set, worker, message)
  return redis.pcall('PUBLISH', set.idle .. ':' .. worker, message)
end

-- Tells the workers on call to look after wait, or every worker if none hears it.
-- With onlyNew it leaves out those whose term has begun.
local function wakeWorkers(set, wait, onlyNew)
  local message, reached = digits(wait), 0
  local top = redis.call('ZRANGE', set.idle, -MOST_TRIED, -1, 'WITHSCORES')
  for i = #top - 1, 1, -2 do
    if not (onlyNew and tonumber(top[i + 1]) > set.now) and tell(set, top[i], message) == 0 then
      redis.call('ZREM', set.idle, top[i])
    else
      reached = reached + 1
      if reached == ON_CALL then
        return
      end
    end
  end
  if reached == 0 or #top == 2 * MOST_TRIED then
    redis.pcall('PUBLISH', set.channel, message)
  end
end

-- Has the worker that is running a name check it now. A run's id is "~", its
-- worker's id and more, but a stored one need not name a worker.
local function notifyRun(set, record)
  local message = '~' .. record.name
  if tell(set, string.sub(record.run, 2, 9), message) ~= 1 then
    redis.pcall('PUBLISH', set.channel, message)
  end
end

-- Also returns the last of the workers on call, if they are as many as they should be.
local function isOnCall(set, id)
  local top = redis.call('ZRANGE', set.idle, -ON_CALL, -1)
  return top[1] == id or top[2] == id, top[ON_CALL] and top[1]
end

-- Records where a worker stands after its claim, and reports whether it is on call.
-- One that took names steps back, which spreads the work. worker has the fields
--   id
--   state   "new" (it has just subscribed), "idle" or "away"
--   term    how long it may stay on call without a claim
--   jitter  a random time, which orders those that wait
local function placeWorker(set, worker, tookNames)
  local wasOnCall, last = isOnCall(set, worker.id)
  local onCall = false
  if worker.state == 'away' then
    redis.call('ZREM', set.idle, worker.id)
  else
    onCall = not tookNames and (wasOnCall or worker.state == 'new')
    if not onCall then
      redis.call('ZADD', set.idle, digits(set.now - worker.jitter), worker.id)
      onCall = isOnCall(set, worker.id)
    elseif last and not wasOnCall then -- those on call may all have died, as in a deploy
      redis.call('ZADD', set.idle, digits(set.now), last)
    end
    if onCall then
      redis.call('ZADD', set.idle, digits(set.now + worker.term), worker.id)
    end
    redis.call('PEXPIREAT', set.idle, digits(math.ceil((set.now + worker.term) / 1000)))
  end
  if wasOnCall and not onCall then
    wakeWorkers(set, 0, true)
  end
  return onCall
end
