local function acquire()
  if redis.call('exists', lock, receipt) == 0 then return takeFreeLock() end
  if redis.call('hexists', lock, owner) == 0 then return refuse() end
  extendLife(lock, lease)
  return nextToken()
end

-- Only a quorum names the receipt here. Its renewal also takes the lock on a server that
-- did not grant it at first, so that the hold survives the loss of another server.
local function update(count, token)
  local held = renew(count, token)
  if held == 0 and receipt and lease > 0 and redis.call('exists', lock, receipt) == 0 then
    takeFreeLock()
    renew(count, token)
  end
  return held
end

local function release(how)
  local held = redis.call('hdel', lock, owner)
  if held == 1 then notify('redisson_lock__channel:', 0, how) end
  return writeReceipt(held)
end
