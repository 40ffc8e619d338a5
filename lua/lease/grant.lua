-- grant: take a name if it admits the request and nobody is ahead, or else join its line.
--
-- Shared     ttl, delay
--            owner
--            "PERIOD CHANNEL"  how long a place lasts, or 0 never to join, and
--                              where the sender hears of hand-offs; a "+" comes
--                              first if the place is a cohort's
--   and, unless they are "clock", 0, "", "", 1 and 0:
--            tokens, minToken, label
--            seen      what a waiter that rejoins last saw of the record
--            limit     the most holders that the name may have while this is one
--            hold      the minimum hold
-- Key        the record
-- Argument   id        random, and the same in every copy of this request
-- Replies    { "granted"|"takeover", token, slot, reserved }, for a full TTL from now, with so many
--            tokens after its own; the token alone stands for "granted", slot 0 and none
--            a sighting, "waiting"            the id has a place
--            a sighting, "absent"             the record is not as seen, and nothing was done
--            "lapsed"                         the id was granted or given back before, and is spent
--            a status                         the name is taken, and PERIOD is 0
--            "unfinished"                     PERIOD is 0, and the line must be cleared further or the server is settling

-- include shortcut, plain-grant, grant

local sharedCount = #ARGV - #KEYS
return eachWithShortcut(sharedCount == 4 and plainGranter(ARGV[1], ARGV[2], ARGV[3]), granter, sharedCount, 1)
