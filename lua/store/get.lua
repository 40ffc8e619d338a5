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
  local sizeIfTooLarge = newAllowance()
  return function(key, dataKey, sized)
    local record = readRecord(key)
    local size = sized ~= 'sized' and sizeIfTooLarge(dataKey, record)
    if size then
      return { 'large', size }
    end
    local last, lost = readLast(dataKey, record)
    if lost then
      return { 'lost', record.version, record.fence }
    end
    return { last and 'found' or 'empty', record.version, record.fence, last }
  end
end

return each(getter(), 2, 0)
