-- put saves a checkpoint.
--
-- Keys       the record, the data
-- Shared     see settings.lua
-- Arguments  token; the version it replaces, or "any"; window entry;
--            "fresh", "opened" or "" (see rules.lua); bytes
-- Replies    the new version
--            {"repeated" or "reused", the version that its key wrote}
--            {"fenced" or "lost", fence, version}
--            {"conflict", version}

-- include each, settings, put

return each(putter(readSettings(unpack(ARGV, 1, SETTING_COUNT))), 2, SETTING_COUNT)
