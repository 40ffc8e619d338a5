-- get reads the last checkpoint, and writes nothing.
--
-- Keys       the record, the data
-- Arguments  "sized" if the client has made room for the reply
-- Replies    {"found", version, fence, {token, savedAt, bytes}}
--            {"empty", version, fence}
--            {"lost", version, fence}: the record or the data is gone, and nothing was done
--            {"large", size}: the client asks again, sized

-- include each, last, record

local function getter()
  local readLast = lastReader()
  return function(key, dataKey, sized)
    local record = readRecord(key)
    local last, refusal = readLast(dataKey, record, sized)
    return refusal or { last and 'found' or 'empty', record.version, record.fence, last }
  end
end

return each(getter(), 2, 0)
