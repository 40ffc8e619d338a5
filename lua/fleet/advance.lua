-- advance takes a name out of a permit's line, and wakes the next. A second copy
-- wakes one more, which is refused and sleeps again.
--
-- Keys       names, due, alarms, idle, the line
-- Arguments  channel; name; a random id
-- Reply      {1 if it must be called again, or 0}

-- include each, line, now, set

local function advance(keys, channel, name, id)
  local set = openSet(keys, now, channel)
  redis.call('ZREM', keys[5], name)
  return { advanceLine(set, keys[5], id, true) and 1 or 0 }
end

return each(advance, 5, 0)
