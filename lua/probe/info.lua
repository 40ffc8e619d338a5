-- info: say which server this is, which replicas it has and how full it is.
--
-- Key    any, for a proxy to route by; none on Cluster
-- Reply  { seconds, microseconds, three sections of INFO }, or why INFO cannot be had

local reply = redis.call('TIME')
for _, section in ipairs({ 'server', 'replication', 'memory' }) do
  local text = redis.pcall('INFO', section)
  if type(text) ~= 'string' then return type(text) == 'table' and text.err or 'INFO is not supported' end
  reply[#reply + 1] = text
end
return reply
