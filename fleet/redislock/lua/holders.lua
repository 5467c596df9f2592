-- Returns the holders as JSON, with the milliseconds that each has left.

local lock, tag = KEYS[1], ARGV[1]
local fields, holders = redis.call('hgetall', lock), {}
local readWrite = redis.call('hexists', lock, 'mode') == 1
for i = 1, #fields, 2 do
  local owner, count, left = fields[i], fields[i + 1], redis.call('pttl', lock)
  local reader = readWrite and owner:sub(-6) ~= ':write'
  if reader and owner ~= 'mode' then
    left = 0
    for n = 1, count do
      left = math.max(left, redis.call('pttl', tag .. ':' .. owner .. ':rwlock_timeout:' .. n))
    end
  end
  if owner ~= 'mode' and left ~= 0 then
    holders[#holders + 1] = {owner = owner, count = tonumber(count), left = left, reader = reader}
  end
end
return #holders == 0 and '[]' or cjson.encode(holders)
