-- Every script is this file, then its kind's, then a call of acquire, update or
-- release. Each may be delivered twice, or late: counts are written and never
-- added to, and a release leaves a receipt that stops its owner coming back.

local lock, counter, receipt = KEYS[1], KEYS[2], KEYS[3]
local owner, lease, tag = ARGV[1], tonumber(ARGV[2]), ARGV[3]

-- Lua would print a large number with an exponent.
local function integer(n) return string.format('%.0f', n) end

-- refuse returns, negated, the milliseconds for which the lock may stay taken.
local function refuse() return -math.max(redis.call('pttl', lock), 0) end

-- extendLife never shortens a life, which may be somebody else's too.
local function extendLife(key, millis)
  if redis.call('pttl', key) < millis then redis.call('pexpire', key, integer(millis)) end
end

-- notify wakes waiters, if the ACL allows. Redisson listens for SPUBLISH on a
-- Cluster of Redis 7.
local function notify(prefix, message, how)
  if how ~= 'quiet' then redis.pcall('publish', prefix .. tag, message) end
  if how == 'cluster' then redis.pcall('spublish', prefix .. tag, message) end
end

-- dropCounter deletes an expiring counter that still has the given value.
local function dropCounter(value)
  if value ~= '0' and redis.call('get', counter) == value and redis.call('pttl', counter) >= 0 then
    redis.call('del', counter)
  end
end

-- writeReceipt returns 1 if the owner held the lock when its release was first delivered.
local function writeReceipt(held)
  if redis.call('set', receipt, held, 'nx', 'px', ARGV[2]) then return held end
  return tonumber(redis.call('get', receipt))
end
