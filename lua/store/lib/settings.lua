-- Brings readSettings, for the SETTING_COUNT arguments that all names of a call share.

local SETTING_COUNT = 4

local function readSettings(keep, keepFor, fenceFor, replicated)
  return {
    keep = tonumber(keep), -- checkpoints a name
    keepFor = tonumber(keepFor), -- milliseconds, or 0 for ever
    fenceFor = tonumber(fenceFor), -- likewise
    replicated = replicated == '1', -- replicas must acknowledge a write
  }
end
