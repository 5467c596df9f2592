local function acquire()
  if redis.call('exists', lock, receipt) == 0 then return take() end
  if redis.call('hexists', lock, owner) == 0 then return refuse() end
  extend(lock, lease)
  return grant()
end

local update = renew

local function release(how)
  local held = redis.call('hdel', lock, owner)
  if held == 1 then announce('redisson_lock__channel:', 0, how) end
  return sign(held)
end
