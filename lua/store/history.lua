-- history reads a page of checkpoints, newest first, and writes nothing. A page
-- is short, so that a long history does not hold up other clients.
--
-- Keys       the record, the data
-- Arguments  only versions below this, or 0; the most to return, or 0;
--            "bytes" to include them
-- Reply      {"more", "end" or "lost", the first one's version, fence,
--             {{token, savedAt, bytes if asked for}, ...}}

-- include each, record, slots

local PAGE_CHECKPOINTS, PAGE_BYTES = 128, 512 * 1024

local function history(key, dataKey, before, limit, want)
  local record, withBytes = readRecord(key), want == 'bytes'
  before, limit = tonumber(before), tonumber(limit)
  local skip = before == 0 and 0 or math.max(record.version - before + 1, 0)
  local count = record.kept - skip
  if limit > 0 then
    count = math.min(count, limit)
  end

  local page, bytes, state = {}, 0, 'end'
  for i = 1, count do
    local slot = record.newest - skip - i + 1
    if withBytes then
      bytes = bytes + slotSize(dataKey, slot)
    end
    if i > PAGE_CHECKPOINTS or i > 1 and bytes > PAGE_BYTES then
      state = 'more'
      break
    end
    page[i] = readSlot(dataKey, slot, withBytes)
    if not page[i] then
      state = skip + i == 1 and 'lost' or state
      break
    end
  end
  if record.missing and hasSlots(dataKey) then
    state = 'lost'
  end
  return { state, record.version - skip, record.fence, page }
end

return each(history, 2, 0)
