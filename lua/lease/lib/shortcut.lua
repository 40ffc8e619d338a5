-- include failure

-- eachWithShortcut is each, for an operation of one key whose usual case has a
-- shortcut. Where that returns nil, or there is none, the general way takes
-- over. Merely defining its functions costs more than the shortcut, so defineGeneral
-- is called only when it is needed, with the shared arguments.
local function eachWithShortcut(shortcut, defineGeneral, sharedCount, argCount)
  local KEYS, ARGV, pcall, replies, general = KEYS, ARGV, pcall, {}, nil
  for i = 1, #KEYS do
    local at, ok, reply = sharedCount + (i - 1) * argCount, true, nil
    local id, token, third = ARGV[at + 1], ARGV[at + 2], ARGV[at + 3] -- of which it takes argCount
    if shortcut then ok, reply = pcall(shortcut, KEYS[i], id, token, third) end
    if ok and not reply then
      general = general or defineGeneral(unpack(ARGV, 1, sharedCount))
      ok, reply = pcall(general, KEYS[i], id, token, third)
    end
    if not ok then
      reply = failure(reply)
      if reply.err then return reply end
    end
    replies[i] = reply
  end
  return replies
end
