-- claim wakes sleepers whose time has come, then returns names that are due, and
-- hides them from other workers for a while. It grants nothing: a claim that is
-- lost or repeated only delays them.
--
-- Keys       names, due, alarms
-- Arguments  channel; a random id; how many, up to a page; how long to hide them;
--            then up to a page of names to pass over
-- Reply      {the time until a name is next due, or -1; {description, ...}}

-- include each, claim, now, set

local function claim(keys, channel, id, limit, hideFor, ...)
  local set = openSet(keys, now, channel)
  fireAlarms(set, id)
  local claimed, wait = claimNames(set, id, tonumber(limit), tonumber(hideFor), { ... })
  closeSet(set)
  return { wait or -1, claimed }
end

return each(claim, 3, 0)
