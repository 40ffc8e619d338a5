-- waiters: describe the first live places of a name's line, and change nothing.
--
-- Key    the record
-- Reply  { waited, owner, label } for each, in order

-- include each, waits

local MOST_READ = 100 -- places, live or not (L9)

local function waiters(key)
  local described = {}
  for i, place in ipairs(firstPlaces(readRecord(key), MOST_READ, MOST_READ)) do
    described[i] = { waitedFor(place), place.owner, place.label }
  end
  return described
end

return each(waiters, 1, 0)
