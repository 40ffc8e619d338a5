-- A name's record: one hash, whose fields are
--
--   s  the state, "1PKXT TOKEN DEADLINE DELAY ID", at most 64 bytes so that the hash stays compact
--        1         the format version
--        P         the phase: h held, p provisional (handed over, not yet extended), r revoked, f free
--        K         k if the counter is kept for ever, else -
--        X         x if there may be a line or a floor, else -
--        T         t if the grant was a takeover, else -
--        TOKEN     the counter, which is the holder's token
--        DEADLINE  when the lease expires; in phase f, when the key does
--        DELAY     the takeover delay that the holder asked for
--        ID        the grant's random id; in phase f, the last one given back
--   o  the holder's owner        l  its label        t  its TTL, for monitors
--   f  a floor for the counter, which waits for the next grant
--
-- and those of the line. Deadlines decide everything; key expiry only collects garbage.

local HELD, PROVISIONAL, REVOKED, FREE = 'h', 'p', 'r', 'f'
local MAX_TOKEN = 9007199254740991

-- The record of the operation in hand. One table serves the whole batch.
local r = { key = '', phase = FREE, kept = '-', takeover = '-', token = 0, deadline = 0, delay = 0, id = '',
  expiry = 0, first = '', floor = 0 }

-- A key outlasts its lease and its token's lead on the clock by this much, to
-- refuse late requests and to carry the counter over a small step of the clock.
local LINGER = 20000

-- Key expiries fall on a grid, so that most writes find theirs already set.
local function expiryAfter(time)
  local tokenTime = r.token / 1000
  local expiry = (tokenTime > time and tokenTime or time) + LINGER
  return math.ceil(expiry / 5000) * 5000
end

local function load(key)
  r.key, r.first, r.floor = key, '', 0
  local state = call('HGET', key, 's')
  if not state then
    r.phase, r.kept, r.takeover, r.token, r.deadline, r.delay, r.id, r.expiry = FREE, '-', '-', 0, 0, 0, '', 0
    return
  end
  local phase, kept, extras, takeover, token, deadline, delay, id =
    match(state, '^1([hprf])(.)(.)(.) (%d+) (%d+) (%d+) (.*)$')
  if not phase then
    local version = tonumber(match(state, '^%d+') or 0)
    error(version > 1
      and 'the lease record has format ' .. version .. ', and this release reads format 1: upgrade fencepost'
      or 'the key holds something other than a lease record', 0)
  end
  r.phase, r.kept, r.takeover, r.id = phase, kept, takeover, id
  r.token, r.deadline, r.delay = tonumber(token), tonumber(deadline), tonumber(delay)
  r.expiry = kept == 'k' and 0 or phase == FREE and r.deadline or expiryAfter(r.deadline + r.delay)
  if extras == 'x' then
    local more = call('HMGET', key, '>', 'f')
    r.first, r.floor = more[1] or '', tonumber(more[2] or 0)
  end
end

-- save writes the state, and with a new holder its owner, label and TTL.
local function save(owner, label, ttl)
  local expiry = 0
  if r.phase ~= FREE then
    expiry = r.kept == 'k' and 0 or expiryAfter(r.deadline + r.delay)
  else
    if r.kept ~= 'k' then
      local soonest = expiryAfter(now)
      expiry = r.expiry >= soonest and r.expiry <= soonest + 40000 and r.expiry or soonest + 40000
    end
    r.deadline, r.delay = expiry, 0
  end

  local state = '1' .. r.phase .. r.kept .. ((r.first ~= '' or r.floor > 0) and 'x' or '-') .. r.takeover
    .. ' ' .. text(r.token) .. ' ' .. text(r.deadline) .. ' ' .. text(r.delay) .. ' ' .. r.id
  if owner then
    call('HSET', r.key, 's', state, 'o', owner, 'l', label, 't', text(ttl))
  else
    call('HSET', r.key, 's', state)
  end

  if expiry ~= r.expiry then
    if expiry == 0 then
      call('PERSIST', r.key)
    else
      call('PEXPIREAT', r.key, text(expiry))
    end
    r.expiry = expiry
  end
end

-- At maxmemory Redis refuses a script's first write if it can grow memory, and
-- no later one. Operations that must work then begin with one that cannot.
local writing = false
local function writeDespiteMaxmemory()
  if not writing then
    call('HDEL', r.key, '')
    writing = true
  end
end

-- Only a release, or the end of the takeover delay, makes a name free.
local function isFree()
  return r.phase == FREE or now >= r.deadline + r.delay
end

-- nextToken returns nil when the tokens have run out.
local function nextToken(tokens, minToken)
  local token = (r.token > r.floor and r.token or r.floor) + 1
  if tokens == 'clock' and token < nowMicros then token = nowMicros end
  if token < minToken then token = minToken end
  return token <= MAX_TOKEN and token or nil
end

local function setHolder(phase, id, token, tokens, deadline, ttl, delay, owner, label)
  if r.floor > 0 then
    call('HDEL', r.key, 'f')
    r.floor = 0
  end
  -- Once kept, always kept: another client counts on it.
  if tokens == 'counter' then r.kept = 'k' end
  r.takeover = r.phase == FREE and '-' or 't'
  r.phase, r.id, r.token, r.deadline, r.delay = phase, id, token, deadline, delay
  save(owner, label, ttl)
end

-- extend reports whether the lease was live, and never shortens it. It writes
-- even when nothing changes, so that WAIT has something to wait for.
local function extend(ttl)
  if r.phase == FREE or r.phase == REVOKED or now >= r.deadline then return false end
  r.phase = HELD
  if r.deadline < now + ttl then r.deadline = now + ttl end
  save()
  return true
end

local function granted()
  return 'granted ' .. text(r.token) .. (r.takeover == 't' and ' takeover' or ' free')
end

local function outOfTokens()
  error('the name has used up its tokens: reset it, as the guide to checkpoints describes', 0)
end
