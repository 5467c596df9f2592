-- Every script is this file, then its kind's, then a call of acquire, update or
-- release. Each may be delivered twice, or late: counts are written and never
-- added to, and a release leaves a receipt that stops its owner coming back.

local lock, counter, receipt = KEYS[1], KEYS[2], KEYS[3]
local owner, lease, tag = ARGV[1], tonumber(ARGV[2]), ARGV[3]

-- Lua would print a large number with an exponent.
local function whole(n) return string.format('%.0f', n) end

-- grant returns the next token. The clock keeps it rising if the counter is lost.
local function grant()
  local time = redis.call('time')
  local now = time[1] .. ('00000' .. time[2]):sub(-6)
  local last = redis.call('getset', counter, now)
  if not last or tonumber(last) < tonumber(now) then return tonumber(now) end
  redis.call('set', counter, last)
  return redis.call('incr', counter)
end

-- raise makes sure that later tokens are above this one.
local function raise(token)
  if tonumber(redis.call('get', counter) or 0) < tonumber(token) then
    redis.call('set', counter, token)
  end
end

-- refuse returns, negated, the milliseconds for which the lock may stay taken.
local function refuse() return -math.max(redis.call('pttl', lock), 0) end

-- extend never shortens a life, which may be somebody else's too.
local function extend(key, millis)
  if redis.call('pttl', key) < millis then redis.call('pexpire', key, whole(millis)) end
end

-- announce wakes waiters, if the ACL allows. Redisson listens for SPUBLISH on a
-- Cluster of Redis 7.
local function announce(prefix, message, how)
  if how ~= 'quiet' then redis.pcall('publish', prefix .. tag, message) end
  if how == 'cluster' then redis.pcall('spublish', prefix .. tag, message) end
end

-- sign returns 1 if the owner held the lock when its release was first delivered.
local function sign(held)
  if redis.call('set', receipt, held, 'nx', 'px', ARGV[2]) then return held end
  return tonumber(redis.call('get', receipt))
end

-- take is for a lock that is free.
local function take()
  redis.call('hset', lock, owner, 1)
  redis.call('pexpire', lock, ARGV[2])
  return grant()
end

-- renew keeps an exclusive hold. A lease of 0 leaves its end where it is.
local function renew(count, token)
  if redis.call('hexists', lock, owner) == 0 then return 0 end
  redis.call('hset', lock, owner, count)
  extend(lock, lease)
  raise(token)
  return 1
end
