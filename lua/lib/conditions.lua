-- Brings conditions: what the client believes of this server. Every script begins with
-- this file, and has it as a last argument that the script's own header leaves out.
--
-- It is "" or "FLAGS REPLID OUSTED", in which any part may be empty. With a REPLID, the script
-- does nothing on any other master. It treats the one that has OUSTED as a replica.
--   a  the connection may lead to a proxy, and the keys to different servers: do nothing
--   m  do nothing if the server is near to evicting
--   p  the server is near to evicting keys that have an expiry
--   s  the server is new, and is settling
--   w  a WAIT follows, which covers only what its own connection wrote
--   c  the server is a Cluster's, and has shard channels
local conditions = ARGV[#ARGV]
ARGV[#ARGV] = nil
if conditions ~= '' then
  local expected, ousted
  conditions, expected, ousted = string.match(conditions, '^(%a*) (%S*) (%S*)$')
  if string.find(conditions, 'a') then return { err = 'APART these keys need scripts of their own' } end
  if expected ~= '' then
    local info = redis.pcall('INFO', 'replication')
    info = type(info) == 'string' and info or ''
    local id = string.match(info, 'master_replid:(%S+)')
    -- A replica refuses writes by itself, with the word that makes a client hang up.
    if id ~= expected and not string.find(info, 'role:slave', 1, true) then
      return { err = id == ousted and 'READONLY this master has been failed over' or 'OTHERSERVER this is not the server that the client knew' }
    end
  end
  if string.find(conditions, 'm') then
    local info = redis.call('INFO', 'memory')
    local function bytes(field) return tonumber(string.match(info, '\n' .. field .. ':(%d+)') or 0) end
    if bytes('maxmemory') > 0 and bytes('used_memory') - bytes('mem_not_counted_for_evict') >= 0.8 * bytes('maxmemory') then
      return { err = 'NEARLYFULL the server is near to evicting' }
    end
  end
end
