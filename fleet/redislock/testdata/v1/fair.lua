local function acquire(timeout)
  if redis.call('exists', receipt) == 1 then return 0 end
  if redis.call('hexists', lock, owner) == 1 then
    extend(lock, lease)
    return grant()
  end
  local first = ahead(tonumber(timeout))[1]
  if first then return behind(first) end
  if redis.call('exists', lock) == 1 then return refuse() end
  dequeue(owner)
  return take()
end

local update = renew

local function release(how)
  local held = redis.call('hdel', lock, owner)
  if held + dequeue(owner) > 0 and redis.call('exists', lock) == 0 then
    local first = ahead(0)[1]
    if first then announce('rota:lock:turn:', first) end
    announce('redisson_lock__channel:', 0, how)
  end
  return sign(held)
end
