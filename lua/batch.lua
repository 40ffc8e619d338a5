-- Runs a batch of one family's operations, in order.
--
-- KEYS   each operation's one or two keys
-- ARGV   the `sharedArgs` arguments that the family's lib reads, then for each
--        run of like operations the word "NAME KEYCOUNT ARGCOUNT", the length
--        of the run, and each one's arguments
-- Reply  one element an operation: what ops.NAME(keys..., arguments...)
--        returned, or {"error", message} if it raised one
--
-- An error fails its own operation only. Redis rolls nothing back, so every
-- operation checks first and writes afterwards.

local KEYS, ARGV, pcall, unpack = KEYS, ARGV, pcall, unpack
local replies, done = {}, 0
local keyAt, argAt, lastArg = 1, sharedArgs + 1, #ARGV

while argAt <= lastArg do
  local name, keyCount, argCount = string.match(ARGV[argAt], '^(%S+) (%d) (%d+)$')
  local op, times = ops[name], ARGV[argAt + 1] + 0
  keyCount, argCount, argAt = keyCount + 0, argCount + 0, argAt + 2

  for _ = 1, times do
    local ok, reply
    if keyCount == 2 then
      ok, reply = pcall(op, KEYS[keyAt], KEYS[keyAt + 1], unpack(ARGV, argAt, argAt + argCount - 1))
    elseif argCount == 1 then
      ok, reply = pcall(op, KEYS[keyAt], ARGV[argAt])
    else
      ok, reply = pcall(op, KEYS[keyAt], unpack(ARGV, argAt, argAt + argCount - 1))
    end
    if not ok then
      reply = { 'error', type(reply) == 'table' and reply.err or tostring(reply) }
    end
    done, keyAt, argAt = done + 1, keyAt + keyCount, argAt + argCount
    replies[done] = reply or false
  end
end

return replies
