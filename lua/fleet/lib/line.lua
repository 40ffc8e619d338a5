-- Brings IN_LINE, joinLine and advanceLine.
--
-- A line is a sorted set of the names that were refused one permit, by when they
-- first were. They are sleepers with distant alarms, so losing a line only delays
-- them. Whoever takes or releases the permit wakes the first, which also polls.

-- include alarms, digits, record

local IN_LINE = '+' -- starts the id in the stamp of a sleep in line
local POLLS = { 2 * 1000000, 30 * 1000000 } -- for the first two: the first may be cancelled
local MOST_KEPT = 16 -- with so many awake, the line is moving
local MOST_DROPPED = 100

-- Visits the front of a line, and wakes its first sleeper if asked to. A name that
-- is awake keeps its place. Reports whether so many had left that it must be called again.
local function advanceLine(set, line, id, wake)
  local rank, polling, left = 0, 0, 0
  while polling < #POLLS and rank < MOST_KEPT and left < MOST_DROPPED do
    local name = redis.call('ZRANGE', line, rank, rank)[1]
    if not name then
      return false
    end
    local record = readRecord(set, name)
    local asleep = record and isAsleep(set, record)
    if not record or record.state == 'parked' or asleep and not string.find(record.stamp, '/' .. IN_LINE, 1, true) then
      redis.call('ZREM', line, name)
      left = left + 1
    else
      rank = rank + 1
      if asleep and wake then
        wake = false
        requestRun(set, record, id, set.now)
      elseif asleep then
        polling = polling + 1
        bringAlarmForward(set, name, set.now + POLLS[polling])
      end
    end
  end
  return left == MOST_DROPPED
end

-- Sleeps differ by a factor of two at most, so the line outlasts them all.
local function joinLine(set, line, name, sleep)
  redis.call('ZADD', line, 'NX', digits(set.now), name)
  redis.call('PEXPIREAT', line, digits(math.floor((set.now + 2 * sleep) / 1000)))
  advanceLine(set, line, nil, false)
end
