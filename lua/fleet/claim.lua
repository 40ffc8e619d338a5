-- claim wakes sleepers whose time has come, then returns names that are due, and
-- hides them from other workers for a while. It grants nothing: a claim that is
-- lost or repeated only delays them.
--
-- Keys       names, due, alarms, idle, worked
-- Arguments  channel; a random id; the worker's room; how long to hide the names;
--            the time that one takeover costs; the worker's id, state, term and
--            jitter (see workers.lua); then up to a page of names to pass over
-- Reply      {when this worker should look again, or -1; how many records had been
--            lost; {up to a page of descriptions}}

-- include each, claim, now, set, takeovers, workers

local function claim(keys, channel, id, room, hideFor, cost, workerID, state, term, jitter, ...)
  local set = openSet(keys, now, channel)
  allowWhenFull(set)
  fireAlarms(set, id)
  local claimed, wait = claimNames(set, id, tonumber(room), tonumber(hideFor), newPace(keys[5], cost), { ... })
  closeSet(set)

  local worker = { id = workerID, state = #claimed < tonumber(room) and state or 'away', term = tonumber(term), jitter = tonumber(jitter) }
  local onCall = placeWorker(set, worker, #claimed > 0)
  return { (onCall or worker.state == 'away' or wait == 0) and wait or -1, set.restored, claimed }
end

return each(claim, 5, 0)
