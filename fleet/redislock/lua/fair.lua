local function acquire(timeout)
  if redis.call('exists', receipt) == 1 then return 0 end
  if redis.call('hexists', lock, owner) == 1 then
    extendLife(lock, lease)
    return nextToken()
  end
  local first = waitersAhead(tonumber(timeout))[1]
  if first then return refuseBehind(first) end
  if redis.call('exists', lock) == 1 then return refuse() end
  dequeue(owner)
  return takeFreeLock()
end

local function update(count, token) return renew(count, token) end

local function release(how)
  local held = redis.call('hdel', lock, owner)
  if held + dequeue(owner) > 0 and redis.call('exists', lock) == 0 then
    local first = waitersAhead(0)[1]
    if first then notify('rota:lock:turn:', first) end
    notify('redisson_lock__channel:', 0, how)
  end
  return writeReceipt(held)
end
