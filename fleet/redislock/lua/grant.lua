-- Tokens, grants and renewals. A release leaves this file out, which makes it faster.

-- The token counter expires once the clock is tokenLife past its value, because the
-- clock alone then gives a higher token. But Redisson would start again from 1, so a
-- counter that anybody else has written is kept for ever. Such a counter has no life,
-- or does not end in 0 as ours do.

-- readCounter returns the counter's value, and whether it may expire.
local function readCounter()
  local last, expiring = redis.call('get', counter), ARGV[6] ~= '0'
  if not last then return 0, expiring end
  return tonumber(last), expiring and last:byte(-1) == 48 and redis.call('pttl', counter) >= 0
end

-- setAhead stores an expiring value that may be ahead of the clock, and returns it.
local function setAhead(value)
  value = value + -value % 10
  local ahead = math.max(value / 1000 - redis.call('time')[1] * 1000, 0)
  redis.call('set', counter, integer(value), 'px', integer(ahead + ARGV[6]))
  return value
end

-- nextToken is at least the server's time in microseconds, rounded down to end in 0.
-- The last digit of its result tells of the counter, as counter.go explains.
local function nextToken()
  local time = redis.call('time')
  local now = time[1] .. ('00000' .. time[2]):sub(-6, -2) .. '0'
  local token = tonumber(now)
  local last, expires = readCounter()
  if last >= token then
    if expires then return setAhead(last + 1) end
    redis.call('persist', counter)
    return redis.call('incrby', counter, last % 10 == 8 and 2 or 1)
  elseif expires then
    redis.call('set', counter, now, 'px', ARGV[6])
    return last == 0 and token - 1 or token
  end
  redis.call('set', counter, integer(token + 1))
  return token + 1
end

-- raiseToken makes sure that later tokens are above this one.
local function raiseToken(token)
  local last, expires = readCounter()
  if last >= tonumber(token) then return end
  if expires then setAhead(tonumber(token)) else redis.call('set', counter, token) end
end

local function takeFreeLock()
  redis.call('hset', lock, owner, 1)
  redis.call('pexpire', lock, ARGV[2])
  return nextToken()
end

-- allowWrites must come before a renewal's other writes. At maxmemory Redis refuses
-- a script whose first write may need memory, but lets any other script finish.
local function allowWrites() redis.call('hdel', lock, '') end

-- renew keeps an exclusive hold. A lease of 0 leaves its end where it is. The counter
-- is named only when it may need to be raised.
local function renew(count, token)
  if redis.call('hexists', lock, owner) == 0 then return 0 end
  allowWrites()
  redis.call('hset', lock, owner, count)
  extendLife(lock, lease)
  if counter then raiseToken(token) end
  return 1
end
