-- Brings readRecord, and the functions on a record that do not depend on its format.
--
-- A name is one hash. Its holders are in one of two formats, sole.lua or
-- roster.lua, and its line is in line.lua. The other fields are
--
--   n  the counter. It may be missing, behind the last token, or ahead of it.
--   f  a floor, which the next token must exceed
--   e  see ended.lua
--   g  see age.lua
--
-- A record has key, token, floor, kept, first, and spent: the last id given back,
-- so that a late copy of its request is refused. record.format has these, which
-- all take the record first:
--
--   find(id)        that id's holder, if any, though it may have stopped counting
--   all()           every such holder, by slot
--   glance()        the first holder and how many count, if that is quick to say
--   texts(holder)   its owner and label
--   dropEnded()     deletes the holders that no longer count
--   occupancy()     how many holders count, and the least of their limits; exact after dropEnded
--   outlook()       when the first and the last of them may stop counting; how long a renewal
--                   could keep the name; an id, and whether it released, as a sighting has them
--   lastUsed()      a time no earlier than the last grant
--   vacancy(limit)  the slot for one who is admitted, and whether that is a takeover
--   seat(holder, owner, label, predecessor), save(holder)  write a new holder, or a changed one
--   relabel(holder, label)
--   unseat(holder)  forgets one, and needs a write or a seat after it
--   write(fields and values...)
--
-- Format 2 also has narrow(), which undoes widen, and a count, by which line.lua knows how many fields are its own.

-- include state, sole

-- Merely defining format 2's functions costs time, so that waits for need.
local definedRoster
local function needRoster()
  if definedRoster then return definedRoster end
  -- include roster
  definedRoster = roster
  return roster
end

local function readRecord(key)
  local fields = call('HMGET', key, 's', 'n')
  local state = fields[1]
  local record = { key = key, format = sole, counter = (fields[2] or 0) + 0, token = 0, floor = 0, storedState = state }
  if not state or sole.read(record, state) then return record end

  record.format = needRoster()
  if record.format.read(record, state) then return record end
  local format = string.match(state, '^%d+') or '0'
  error(format + 0 > 1
    and 'the lease record has format ' .. format .. ', which this version cannot read: upgrade fencepost'
    or 'the key holds something other than a lease record', 0)
end

-- widen moves a record to format 2. It comes before seating a holder that format 1
-- cannot describe: one with a limit above 1, or a minimum hold.
local function widen(record)
  if record.format == sole then needRoster().adopt(record) end
end

-- takeToken increments the counter, and returns the result. The step is 1 unless
-- the counter must catch up with the least token that will do.
-- The same step can reserve some tokens after it, which no later grant gets.
local function takeToken(record, least, reserved)
  record.counter = call('HINCRBY', record.key, 'n', digits(least + reserved - record.counter))
  return record.counter - reserved
end

local function writeFloor(record, floor)
  record.floor = floor
  record.format.write(record, 'f', digits(floor))
end

local function deleteFloor(record)
  call('HDEL', record.key, 'f')
end
