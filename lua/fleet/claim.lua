-- claim returns names that are due, and hides them from other workers for a
-- while. It grants nothing: a claim that is lost or repeated only delays them.
--
-- keys       names, due
-- arguments  a random id, how many, how long to hide them, then names to pass over
-- reply      ok, the time until the next name is due or -1, then each name's description
function ops.claim(names, due, id, limit, hide, ...)
  local set = open(names, due)
  local skipped, skip = {...}, {}
  for _, name in ipairs(skipped) do
    skip[name] = true
  end

  local left, reply = tonumber(limit), {'ok', '-1'}
  local first = redis.call('ZRANGE', due, 0, left + #skipped, 'WITHSCORES')
  for i = 1, #first, 2 do
    local name, wait = first[i], tonumber(first[i + 1]) - set.now
    if not skip[name] then
      if wait > 0 or left == 0 then
        reply[2] = whole(math.max(0, wait))
        break
      end
      unschedule(set, name)
      local r = find(set, name)
      if not r then
        -- Redis has evicted the record. Running a name again is safe; dropping it is not.
        r = fresh(set, id)
        save(set, name, r)
      end
      if r.state ~= 'parked' then
        redis.call('ZADD', due, whole(set.now + hide), name)
        describe(reply, set, name, r)
        left = left - 1
      end
    end
  end
  if #reply > 2 and (reply[2] == '-1' or tonumber(reply[2]) > tonumber(hide)) then
    reply[2] = hide
  end
  close(set)
  return reply
end
