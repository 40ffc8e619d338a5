-- worked says whether a fleet is known to have had a worker, and writes nothing.
--
-- Keys   names, by which a proxy picks the shard; worked
-- Reply  {1 or 0}

-- include each

local function worked(_, key)
  return { math.min(1, redis.call('HLEN', key)) }
end

return each(worked, 2, 0)
