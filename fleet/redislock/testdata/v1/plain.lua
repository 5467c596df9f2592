local function acquire()
  if redis.call('exists', lock, receipt) == 0 then return take() end
  if redis.call('hexists', lock, owner) == 0 then return refuse() end
  extend(lock, lease)
  return grant()
end

-- Only a quorum names the receipt here. It takes a server that it missed, which counts
-- from the next renewal on, so that a bare majority does not stay one.
local function update(count, token)
  local held = renew(count, token)
  if held == 0 and receipt and lease > 0 and redis.call('exists', lock, receipt) == 0 then
    take()
    renew(count, token)
  end
  return held
end

local function release(how)
  local held = redis.call('hdel', lock, owner)
  if held == 1 then announce('redisson_lock__channel:', 0, how) end
  return sign(held)
end
