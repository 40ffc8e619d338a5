-- Brings plainRelease, a shortcut that costs a third of release's general way.
-- The tests hold both ways to one model.

-- plainRelease frees a name that this grant holds with no flag set (see
-- sole.lua). Otherwise it returns nil, as it does if Redis refuses the write.
-- The times of a free record mean nothing, and the key keeps its expiry.
local function plainRelease(key, id, token)
  local state = redis.call('HGET', key, 's')
  if not state or string.find(state, '1h--- ' .. id .. ' ' .. token .. ' ', 1, true) ~= 1 then return nil end
  return redis.pcall('HSET', key, 's', '1f--- ' .. id .. ' ' .. token .. ' 0 0 0') == 0 and 'released' or nil
end

if string.find(conditions, 's') then plainRelease = nil end -- a settling server notes each release
