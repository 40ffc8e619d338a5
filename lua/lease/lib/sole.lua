-- Brings sole: format 1, for at most one holder, exclusive and with no minimum
-- hold. Only this file and the shortcuts know it.
--
--   s  the state, "1PKXT ID TOKEN TTL DELAY SINCE", which fits a compact hash's 64 bytes
--        1      the format
--        P      the holder's phase, or f if there is none
--        K      k if the counter is kept for ever, p if the key is pinned (see state.lua), else -
--        X      x if there may be a line, floor or label, a long life or a short token, else -
--        T      t if the grant was a takeover, else -
--        ID     the grant's random id; with no holder, the last one given back
--        TOKEN  the last token granted
--        TTL    the lease expires at SINCE + TTL
--        SINCE  with no holder and K set to k, when the last one left
--        DELAY  the takeover delay that its holder asked for
--   o  the holder's owner
--   l  its label, if it has one
--
-- The hash stays compact while the owner and label have at most 64 bytes each, nobody has
-- waited, and TTL and DELAY have at most 13 digits between them, as with any default delay.

-- include state

local sole = {}

function sole.read(record, state)
  local phase, kept, extras, takeover, id, token, ttl, delay, since =
    string.match(state, '^1([hprf])(.)(.)(.) (%S+) (%d+) (%d+) (%d+) (%d+)$')
  if not phase then return false end
  ttl, delay, since = ttl + 0, delay + 0, since + 0
  record.token, record.kept, record.pinned = token + 0, kept == 'k', kept == 'p'
  if phase == RELEASED then
    record.spent, record.freedAt = id, since
  else
    record.holder = {
      id = id, token = record.token, phase = phase, since = since, ttl = ttl, delay = delay,
      takeover = takeover == 't', limit = 1, slot = 0, holdUntil = 0,
    }
  end
  if extras == 'x' then readExtras(record) end
  record.storedExpiry = expiryOf(record, since, ttl + delay) -- or later: see keyExpiry
  return true
end

function sole.write(record, ...)
  local holder = record.holder or
    { id = record.spent or '-', phase = RELEASED, since = record.kept and record.freedAt or nowMillis, ttl = 0, delay = 0 }
  local life = holder.ttl + holder.delay
  local extras = record.first or record.floor > 0 or record.label or life > SHORT_LIFE or record.token < 1e15
  local state = string.format('1%s%s%s%s %s %s %d %d %s',
    holder.phase, pin(record), extras and 'x' or '-', holder.takeover and 't' or '-',
    holder.id, digits(record.token), holder.ttl, holder.delay, digits(holder.since))
  writeState(record, state, expiryOf(record, holder.since, life), ...)
end

function sole.find(record, id)
  return record.holder and record.holder.id == id and record.holder
end

function sole.all(record)
  return { record.holder }
end

function sole.glance(record)
  return record.holder, 1
end

function sole.texts(record)
  return call('HGET', record.key, 'o') or '', record.label or ''
end

-- An ended holder stays until the next grant, which it makes a takeover.
function sole.dropEnded() end

function sole.occupancy(record)
  return record.holder and nowMillis < countsUntil(record.holder) and 1 or 0, 1
end

function sole.outlook(record)
  local holder = record.holder
  if not holder then return 0, 0, 0, record.spent or '-', true end
  local ends = countsUntil(holder)
  return ends, ends, isLive(holder) and holder.ttl + holder.delay or 0, holder.id, false
end

function sole.lastUsed(record)
  local holder = record.holder
  if not holder then return record.freedAt end
  return holder.phase == HELD and holder.since or expiresAt(holder)
end

function sole.vacancy(record)
  return 0, record.holder ~= nil
end

function sole.seat(record, holder, owner, label)
  record.holder, record.spent = holder, nil
  sole.relabel(record, holder, label, 'o', owner)
end

function sole.relabel(record, _, label, ...)
  local leftover = record.label
  record.label = label ~= '' and label
  sole.write(record, ...)
  if record.label then
    call('HSET', record.key, 'l', label)
  elseif leftover then
    call('HDEL', record.key, 'l')
  end
end

function sole.save(record)
  sole.write(record)
end

function sole.unseat(record)
  if record.label then call('HDEL', record.key, 'l') end
  record.holder, record.label, record.freedAt = nil, nil, nil
end
