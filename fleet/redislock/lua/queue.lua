-- The queue has waiters by time of arrival. Each has a deadline, which it renews by
-- asking again. So any number of dead waiters delay the queue by one timeout in all.

local queue, deadlines = KEYS[4], KEYS[5]

local function micros()
  local time = redis.call('time')
  return time[1] * 1000000 + time[2]
end

local function dequeue(waiter)
  redis.call('zrem', deadlines, waiter)
  return redis.call('zrem', queue, waiter)
end

-- waitersAhead returns the live waiters before the owner, or only the first of them. With
-- a timeout above 0, the owner joins the queue or keeps its place.
local function waitersAhead(timeout, all)
  local now = micros()
  if timeout > 0 then
    local last = redis.call('zrange', queue, -1, -1, 'withscores')[2]
    redis.call('zadd', queue, 'nx', integer(math.max(now, (last or 0) + 1)), owner)
    redis.call('zadd', deadlines, integer(now + timeout * 1000), owner)
    extendLife(queue, timeout)
    extendLife(deadlines, timeout)
  end
  for _, dead in ipairs(redis.call('zrangebyscore', deadlines, 0, integer(now))) do dequeue(dead) end
  local place = redis.call('zrank', queue, owner) or redis.call('zcard', queue)
  return place == 0 and {} or redis.call('zrange', queue, 0, all and place - 1 or 0)
end

-- refuseBehind is refuse for a lock that may be free, while it is another waiter's turn.
local function refuseBehind(waiter)
  local deadline = redis.call('zscore', deadlines, waiter) or 0
  return math.min(refuse(), -math.max(math.ceil((deadline - micros()) / 1000), 0))
end
