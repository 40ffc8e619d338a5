-- finish: save a checkpoint and release its name, in one step. If the save raises an error,
-- as at maxmemory, the store has given no verdict, and nothing is released.
--
-- Shared     the store's settings, then channel, tokens and kind, as for lease/release
-- Keys       the lease's record, the store's record, the data
-- Arguments  the lease's id, then as store/put
-- Reply      { store/put's reply, the floor, lease/release's reply if that raised no error }
--              floor  the fence that refused the token, or 0

-- include each

local put
do
  -- include store/settings, store/put
  put = putter(readSettings(unpack(ARGV, 1, SETTING_COUNT)))
end

local release
do
  -- include lease/plain-release, lease/release
  local channel, tokens, kind, general = ARGV[4], ARGV[5], ARGV[6], nil
  function release(key, id, token, floor)
    if floor > 0 then return releaser(channel, floor, tokens, kind)(key, id, token) end
    local reply = plainRelease and plainRelease(key, id, token)
    general = general or not reply and releaser(channel, 0, tokens, kind)
    return reply or general(key, id, token)
  end
end

local function finish(keys, id, token, expect, entry, origin, bytes)
  local verdict = put(keys[2], keys[3], token, expect, entry, origin, bytes)
  local floor = type(verdict) == 'table' and verdict[1] == 'fenced' and verdict[2] or 0
  local ok, released = pcall(release, keys[1], id, token, floor)
  return { verdict, floor, ok and released or nil }
end

return each(finish, 3, 6)
