-- What every lease operation in a batch shares: the sender and the time.

sharedArgs = 3
local sender, senderChannel, senderTokens = ARGV[1], ARGV[2], ARGV[3] -- owner; wake channel; "clock" or "counter"

local call, match, tonumber = redis.call, string.match, tonumber

local clock = call('TIME')
local nowMicros = clock[1] * 1000000 + clock[2]
local now = math.floor(nowMicros / 1000) -- all other times are in milliseconds

-- text spells out an integer, where `..` would keep only 14 digits. A batch
-- repeats the same few numbers, and formatting costs as much as a command.
-- The keys are negated because miniredis's Lua makes an array of positive ones.
local texts = { [0] = '0' }
local function text(n)
  local s = texts[-n]
  if not s then
    s = string.format('%.0f', n)
    texts[-n] = s
  end
  return s
end
