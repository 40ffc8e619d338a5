-- Brings countUpTo and countUnparked.

-- include set

-- Counts a sorted set's times up to latest, to a limit of most. It bisects,
-- because the least ACL has neither ZCOUNT nor ZCARD.
local function countUpTo(key, latest, most)
  local low, high = 0, most
  while low < high do
    local middle = math.floor((low + high) / 2)
    local time = timeAt(key, middle)
    if time and time <= latest then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

local function countUnparked(set)
  return math.max(0, redis.call('HLEN', set.names) - 1 - set.parked) -- less the header
end
