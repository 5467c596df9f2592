-- While a Cluster slot migrates, a lock's keys may be on two nodes, and Redis refuses a
-- script that touches a key which is not on its own. These functions use only KEYS[1].

-- release leaves the other keys to expire.
local function release(how)
  local fields = redis.call('hlen', lock)
  local mode = redis.call('hget', lock, 'mode')
  if redis.call('hexists', lock, owner) == 0 then return 0 end
  local writer = owner:sub(-6) == ':write'
  if fields > (mode and 2 or 1) then
    redis.call('hdel', lock, owner)
    if not writer then return 1 end
    redis.call('hset', lock, 'mode', 'read')
  else
    redis.call('del', lock)
  end
  notify(mode and 'redisson_rwlock:' or 'redisson_lock__channel:', writer and 1 or 0, how)
  return 1
end

local function renewMarker()
  if redis.call('exists', KEYS[1]) == 0 then return 0 end
  extendLife(KEYS[1], lease)
  return 1
end
