-- postpone says when to look at a name next, unless its state has changed.
-- A worker gives a claimed name back with it. With its run's id, it learns that the
-- run still stands, before the report of a failure.
--
-- Keys       names, due, alarms, idle
-- Arguments  channel; name; the record's stamp, or the id of its run; how long
-- Replies    {"ok"} or {"stale"}

-- include each, now, record, rules, schedule, set

local function postpone(keys, channel, name, proof, wait)
  local set = openSet(keys, now, channel)
  local record = readRecord(set, name)
  if not record or not (mayStart(record, proof) or record.state == 'running' and record.run == proof) then
    return { 'stale' }
  end
  allowWhenFull(set)
  schedule(set, name, tonumber(wait))
  return { 'ok' }
end

return each(postpone, 4, 0)
