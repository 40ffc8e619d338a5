-- Brings readSettings, for the SETTING_COUNT arguments that all names of a call share.

local SETTING_COUNT = 3

local function readSettings(keep, keepFor, fenceFor)
  return {
    keep = tonumber(keep), -- checkpoints a name, or 0 if that is not set
    keepFor = tonumber(keepFor), -- milliseconds, or 0 for ever
    fenceFor = tonumber(fenceFor), -- likewise
  }
end
