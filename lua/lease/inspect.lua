-- inspect: describe a name, and change nothing.
--
-- Key        the record
-- Reply      { "free"|"held"|"cooling", token, remaining, delay, waiters,
--              ""|"revoked"|"provisional", owner, label, ttl }
--            remaining is until expiry when held, and until free when cooling.

function ops.inspect(key)
  return load(key).status()
end
