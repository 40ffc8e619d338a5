-- begin: grant a name and open its checkpoint, in one step.
--
-- Shared     the store's settings, then as lease/grant
-- Keys       the lease's record, the store's record, the data
-- Argument   as lease/grant
-- Reply      { lease/grant's reply, store/fence's if the name was granted and that raised no error }

-- include each

local sharedCount = #ARGV - #KEYS / 3

local grant
do
  -- include lease/plain-grant, lease/grant
  local shortcut, general = sharedCount == 7 and plainGranter(ARGV[4], ARGV[5], ARGV[6]), nil
  function grant(key, id)
    local reply = shortcut and shortcut(key, id)
    general = general or not reply and granter(unpack(ARGV, 4, sharedCount))
    return reply or general(key, id)
  end
end

local fence
do
  -- include store/settings, store/fence
  fence = fencer(readSettings(unpack(ARGV, 1, SETTING_COUNT)))
end

local function begin(keys, id)
  local reply = grant(keys[1], id)
  local token = type(reply) == 'number' and reply or type(reply) == 'table' and (reply[1] == 'granted' or reply[1] == 'takeover') and reply[2]
  if not token then return { reply } end
  local ok, opened = pcall(fence, keys[2], keys[3], token, '')
  return { reply, ok and opened or nil }
end

return each(begin, 3, sharedCount)
