-- The window packs a name's last 64 writes and deletes, newest first. An entry
-- is a digest of the key and one of the data, 12 bytes each, which the client
-- makes. Each added one to the version, so its place gives its version.

local DIGEST, ENTRY, ENTRIES = 12, 24, 64

-- Returns where the entry with this one's key starts, if there is one.
local function findKey(window, entry)
  local key = sub(entry, 1, DIGEST)
  local at = find(window, key, 1, true)
  while at and at % ENTRY ~= 1 do
    at = find(window, key, at + 1, true)
  end
  return at
end

-- Checks a write or delete: repeat, reused key, fence, version. If it must not
-- be applied, this returns the reply. Otherwise it counts the write in r, which
-- the caller then stores.
local function admit(key, r, token, expect, entry)
  local window = r.window or ''
  local at = findKey(window, entry)
  if at then
    if sub(window, at, at + ENTRY - 1) ~= entry then
      return { 'reused' }
    end
    if replicated then
      touchRecord(key)
    end
    return { 'repeated', r.version - (at - 1) / ENTRY }
  end

  token = tonumber(token)
  if token < r.fence then
    return { 'fenced', r.fence }
  end
  if expect ~= 'any' and tonumber(expect) ~= r.version then
    return { 'conflict', r.version }
  end

  r.fence, r.version = token, r.version + 1
  r.window = entry .. sub(window, 1, (ENTRIES - 1) * ENTRY)
end
