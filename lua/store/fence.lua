-- fence raises the fence and reads the last checkpoint, in one step (S2).
--
-- Keys       the record, the data
-- Shared     see settings.lua
-- Arguments  token; "sized" if the client has made room for the reply
-- Replies    {"found", version, fence, {token, savedAt, bytes}}
--            {"empty", version, fence}
--            {"lost", version, fence}: the record or the data is gone, and nothing was done
--            {"fenced", fence}
--            {"large", size}: nothing was done, and the client asks again, sized

-- include each, settings, fence

return each(fencer(readSettings(unpack(ARGV, 1, SETTING_COUNT))), 2, SETTING_COUNT)
