-- release: give back whatever an id has, a lease or a place, and hand the name on.
--
-- Shared     channel  where the sender hears of hand-offs
--   and, unless they are 0, "clock" and "plain":
--            floor    the fence of a store that refused the holder, which the next token must exceed
--            tokens   the sender's mode
--            kind     "plain" for an exclusive lease with no minimum hold, else "other"
-- Key        the record
-- Arguments  id
--            token    of the lease, or 0 if its caller never received one, which then has no minimum hold
-- Reply      { outcome, unfinished, messages... }, or an outcome alone
--              outcome     "released" or "revoked": the id had that lease
--                          "repeated": the id was given back before
--                          "taken": the record is about another grant
--                          "gone": the record has no grant, or by the clock only earlier ones
--              unfinished  1 if the line must be moved further, by sending this again
--              messages    of hand-offs to the sender's own client, which so needs no subscription

-- include shortcut, plain-release, release

local sharedCount = #ARGV - 2 * #KEYS
return eachWithShortcut(sharedCount == 1 and plainRelease, releaser, sharedCount, 2)
