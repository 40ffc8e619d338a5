-- Brings noteGrant and heldFor: how long a holder has had its name. It is for people, and decides nothing.
--
--   g  " SLOT:ID:AT" for each of the first slots whose last grant has a token that does not tell its time

-- include digits, rules

local NOTED_SLOTS = 16 -- which keeps the field short
local CLOCK_LEAD = 100000 -- microseconds, by which a busy name's clock tokens may be ahead

local function noteGrant(record, holder)
  local tellsTime = not record.kept and holder.token >= 1e15 and holder.token <= nowMicros + CLOCK_LEAD
  if tellsTime or holder.slot >= NOTED_SLOTS then return end
  local others = holder.limit > 1 and redis.call('HGET', record.key, 'g') or ''
  local slot = ' ' .. holder.slot .. ':'
  redis.call('HSET', record.key, 'g', string.gsub(others, slot .. '%S+', '') .. slot .. holder.id .. ':' .. digits(nowMillis))
end

-- heldFor is 0 if the record does not say.
local function heldFor(record, holder)
  local notes = redis.call('HGET', record.key, 'g') or ''
  local _, last = string.find(notes, ' ' .. holder.slot .. ':' .. holder.id .. ':', 1, true)
  local at = last and string.match(notes, '^%d+', last + 1)
    or not record.kept and holder.token >= 1e15 and math.floor(holder.token / 1000)
  return at and math.max(nowMillis - at, 0) or 0
end
