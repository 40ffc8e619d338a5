-- Brings isFenced, judge, refuse and countWrite: the rules for who may write, and what a write counts as.

-- include record, window

local function isFenced(record, token)
  return token < record.fence
end

-- judge checks a write or delete: repeat and reused key (S4), fence (S1), version
-- (S3). It returns nil if the write must be applied, and otherwise the reply.
--
-- `origin` is "fresh" if the key was made up for a write that expects this
-- version. While the version is still that one, no copy of the write has been
-- applied, and the window need not be searched. It is "opened" if the write is also a
-- Writer's, which has left the fence at its token and the version at this one (S10).
local function judge(record, token, expect, entry, origin)
  local isExpected = expect ~= 'any' and tonumber(expect) == record.version
  if not (origin ~= '' and isExpected) then
    local firstVersion, sameData = findInWindow(record, entry)
    if firstVersion then
      return { sameData and 'repeated' or 'reused', firstVersion }
    end
  end
  if isFenced(record, token) then
    return { 'fenced', record.fence, record.version }
  elseif origin == 'opened' and (record.fence < token or record.version < tonumber(expect)) then
    return { 'lost', record.fence, record.version }
  elseif not isExpected and expect ~= 'any' then
    return { 'conflict', record.version }
  end
end

-- refuse returns judge's reply, after any write that its caller needs in order to trust it.
local function refuse(record, reply)
  if reply[1] == 'repeated' and string.find(conditions, 'w') then
    touchRecord(record)
  elseif reply[1] == 'conflict' or reply[1] == 'lost' then
    redis.call('HDEL', record.key, '') -- fails on a demoted master, whose version may only be behind
  end
  return reply
end

-- countWrite changes the record, for the caller to store.
local function countWrite(record, token, entry)
  if token > record.fence then
    record.fence = token
  end
  record.version = record.version + 1
  addToWindow(record, entry)
end
