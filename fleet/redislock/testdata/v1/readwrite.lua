-- A writer's field ends in ":write". Each read has a marker with a life of its own.

local function writes(field) return field:sub(-6) == ':write' end
local function marker(field, n) return tag .. ':' .. field .. ':rwlock_timeout:' .. n end

-- settle drops the readers that have lapsed, and fits the lock's life to the rest.
local function settle()
  local fields, longest = redis.call('hgetall', lock), 0
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' then
      local left = 0
      for n = 1, fields[i + 1] do left = math.max(left, redis.call('pttl', marker(fields[i], n))) end
      if left == 0 then redis.call('hdel', lock, fields[i]) end
      longest = math.max(longest, left)
    end
  end
  redis.call('pexpire', lock, whole(longest)) -- 0 deletes it
end

-- call wakes the writer at the head of the queue, or the readers before the first writer.
local function call()
  local first = redis.call('zrange', queue, 0, 0)[1]
  if first and writes(first) then return announce('rota:lock:turn:', first) end
  for _, waiter in ipairs(redis.call('zrange', queue, 0, -1)) do
    if writes(waiter) then break end
    announce('rota:lock:turn:', waiter)
  end
end

local function read()
  redis.call('set', marker(owner, 1), 1, 'px', ARGV[2])
  redis.call('hsetnx', lock, 'mode', 'read')
  redis.call('hsetnx', lock, owner, 1)
  extend(lock, lease)
  return grant()
end

local function acquire(timeout, writer)
  if redis.call('exists', receipt) == 1 then return 0 end
  if redis.call('hexists', lock, owner) == 1 then
    if not writes(owner) then return read() end
    extend(lock, lease)
    return grant()
  end
  if writer ~= '' then -- a downgrade
    return redis.call('hexists', lock, writer) == 1 and read() or 0
  end
  for _, waiter in ipairs(ahead(tonumber(timeout), not writes(owner))) do
    if writes(owner) or writes(waiter) then return behind(waiter) end
  end
  local shared = redis.call('hget', lock, 'mode') == 'read'
  if shared and writes(owner) then settle() end
  if redis.call('exists', lock) == 1 and (writes(owner) or not shared) then return refuse() end
  dequeue(owner)
  if not writes(owner) then return read() end
  redis.call('hset', lock, 'mode', 'write')
  return take()
end

local function update(count, token)
  if writes(owner) then return renew(count, token) end
  local before, left = redis.call('hget', lock, owner), redis.call('pttl', marker(owner, 1))
  if not before or left <= 0 then return 0 end
  for n = 1, count do redis.call('set', marker(owner, n), 1, 'px', whole(math.max(left, lease))) end
  for n = count + 1, before do redis.call('del', marker(owner, n)) end
  return renew(count, token)
end

local function release(how)
  local count = redis.call('hget', lock, owner)
  local held = redis.call('hdel', lock, owner)
  if held == 1 and writes(owner) then
    redis.call('hset', lock, 'mode', 'read')
  elseif held == 1 then
    held = redis.call('exists', marker(owner, 1))
    for n = 1, count do redis.call('del', marker(owner, n)) end
  end
  if count and redis.call('hget', lock, 'mode') == 'read' then settle() end
  local left = dequeue(owner) == 1
  if (count or left) and (writes(owner) or redis.call('exists', lock) == 0) then
    ahead(0)
    call()
    announce('redisson_rwlock:', writes(owner) and 1 or 0, how)
  end
  return sign(held)
end
