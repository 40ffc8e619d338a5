-- add puts names in the set, to run now or after a wait.
--
-- Keys       names, due, alarms, idle
-- Arguments  channel; a random id; the wait; then up to a page of names
-- Reply      {the names that are parked, and stay so}

-- include each, add, now, set

local function add(keys, channel, id, wait, ...)
  local set = openSet(keys, now, channel)
  local parked = addNames(set, { ... }, id, now + tonumber(wait))
  closeSet(set)
  return { parked }
end

return each(add, 4, 0)
