-- restore records again a run that Redis has lost. The caller has just taken the
-- name's lease back, so any other run in the record is an earlier one.
--
-- Keys       names, due, alarms, idle, the name's reasons
-- Arguments  channel; name; run id; token; when to look at the name next; attempts
--            used; 1 if the name has been added since the run began
-- Reply      {"ok"}

-- include each, now, reason, record, rules, schedule, set

local function restore(keys, channel, name, id, token, nextLook, failures, added)
  local set = openSet(keys, now, channel)
  local found = readRecord(set, name)
  if found and found.run == id or readReason(keys[5], id) then
    return { 'ok' } -- a repeat, or cancelled since
  end
  allowWhenFull(set)
  local record = found or newRecord(set, name, id)
  -- A waiting record may be an old one, or an add since the loss.
  record.again = added == '1' or found ~= nil and (found.again or found.state == 'waiting')
  record.run, record.token, record.failures = id, token, tonumber(failures)
  enter(set, record, 'running', id)
  writeRecord(set, record)
  schedule(set, name, tonumber(nextLook))
  closeSet(set)
  return { 'ok' }
end

return each(restore, 5, 0)
