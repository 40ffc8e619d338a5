-- Runs a batch of one family's operations, in order.
--
-- KEYS   each operation's one or two keys
-- ARGV   the `sharedArgs` arguments that the family's lib reads, then for each
--        operation the word "NAME KEYCOUNT ARGCOUNT" and its arguments
-- Reply  one element an operation: what ops.NAME(keys..., arguments...)
--        returned, or {"error", message} if it raised one
--
-- An error fails its own operation only. Redis rolls nothing back, so every
-- operation checks first and writes afterwards.

local KEYS, ARGV, pcall, unpack = KEYS, ARGV, pcall, unpack
local replies, done = {}, 0
local keyAt, argAt, lastArg = 1, sharedArgs + 1, #ARGV
local word, op, keyCount, argCount

while argAt <= lastArg do
  if ARGV[argAt] ~= word then
    word = ARGV[argAt]
    local name, keys, args = string.match(word, '^(%S+) (%d) (%d+)$')
    op, keyCount, argCount = ops[name], tonumber(keys), tonumber(args)
  end

  local ok, reply
  if keyCount == 1 then
    ok, reply = pcall(op, KEYS[keyAt], unpack(ARGV, argAt + 1, argAt + argCount))
  else
    ok, reply = pcall(op, KEYS[keyAt], KEYS[keyAt + 1], unpack(ARGV, argAt + 1, argAt + argCount))
  end
  if not ok then
    reply = { 'error', type(reply) == 'table' and reply.err or tostring(reply) }
  end

  done = done + 1
  replies[done] = reply or false
  keyAt, argAt = keyAt + keyCount, argAt + argCount + 1
end

return replies
