-- The queue has waiters by time of arrival. Each must come back before its own
-- deadline, so any number of dead ones cost one timeout, and live ones never expire.

local queue, deadlines = KEYS[4], KEYS[5]

local function micros()
  local time = redis.call('time')
  return time[1] * 1000000 + time[2]
end

local function dequeue(waiter)
  redis.call('zrem', deadlines, waiter)
  return redis.call('zrem', queue, waiter)
end

-- ahead returns the live waiters before the owner, or only the first of them. With
-- a timeout above 0, the owner joins the queue or keeps its place.
local function ahead(timeout, all)
  local now = micros()
  if timeout > 0 then
    local last = redis.call('zrange', queue, -1, -1, 'withscores')[2]
    redis.call('zadd', queue, 'nx', whole(math.max(now, (last or 0) + 1)), owner)
    redis.call('zadd', deadlines, whole(now + timeout * 1000), owner)
    extend(queue, timeout)
    extend(deadlines, timeout)
  end
  for _, dead in ipairs(redis.call('zrangebyscore', deadlines, 0, whole(now))) do dequeue(dead) end
  local place = redis.call('zrank', queue, owner) or redis.call('zcard', queue)
  return place == 0 and {} or redis.call('zrange', queue, 0, all and place - 1 or 0)
end

-- behind is refuse for a lock that may be free, but is another waiter's by right.
local function behind(waiter)
  local deadline = redis.call('zscore', deadlines, waiter) or 0
  return math.min(refuse(), -math.max(math.ceil((deadline - micros()) / 1000), 0))
end
