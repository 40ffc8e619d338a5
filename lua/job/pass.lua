-- pass: save a checkpoint for one member of a cohort, and open it for the next, whose token
-- is one higher. It leaves the lease's record alone.
--
-- Shared, keys and arguments as store/put
-- Reply  { store/put's reply, store/fence's if the save is applied and that raised no error }

-- include each

local put, fence
do
  -- include store/settings, store/put, store/fence
  local settings = readSettings(unpack(ARGV, 1, SETTING_COUNT))
  put, fence = putter(settings), fencer(settings)
end

local function pass(key, dataKey, token, expect, entry, origin, bytes)
  local verdict = put(key, dataKey, token, expect, entry, origin, bytes)
  if type(verdict) == 'table' and verdict[1] ~= 'repeated' then return { verdict } end
  local ok, opened = pcall(fence, key, dataKey, token + 1, '')
  return { verdict, ok and opened or nil }
end

return each(pass, 2, 3)
