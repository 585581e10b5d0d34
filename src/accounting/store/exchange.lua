-- Takes one process's report on a key, and returns the key's spend and the other processes' presence.
-- Its rows are running totals, so a report that comes twice, or late, adds nothing.
local presences, month_spent, days, changes, cursor = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
-- The month in which this week began, which is mostly this one.
local week_spent, people = KEYS[6], KEYS[7]
local run, key, presence, now, lifetime = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local label = ARGV[6]

if label ~= '' then
  redis.call('HSET', people, key, label)
end

-- Each row has two keys and three arguments after those.
for at = 0, (#KEYS - 7) / 2 - 1 do
  local ledger, spent = KEYS[8 + 2 * at], KEYS[9 + 2 * at]
  local day, row, totals = ARGV[7 + 3 * at], ARGV[8 + 3 * at], ARGV[9 + 3 * at]
  local new = cjson.decode(totals)
  local old = cjson.decode(redis.call('HGET', ledger, row) or '{"requests":0,"nano_usd":0}')
  if new.requests > old.requests then
    redis.call('HINCRBY', spent, day, string.format('%.0f', new.nano_usd - old.nano_usd))
    redis.call('HSET', ledger, row, totals)
    redis.call('SADD', days, day)
  end
end

-- For each process, "expiry json".
if presence ~= '' then
  redis.call('HSET', presences, run, string.format('%.0f %s', now + lifetime, presence))
  redis.call('EXPIRE', presences, 2 * lifetime)
  redis.call('ZADD', changes, redis.call('INCR', cursor), run .. key)
end

local others = {}
local entries = redis.call('HGETALL', presences)
for at = 1, #entries, 2 do
  local expires, json = string.match(entries[at + 1], '(%d+) (.*)')
  if tonumber(expires) <= now then
    redis.call('HDEL', presences, entries[at])
  elseif entries[at] ~= run then
    others[#others + 1] = json
  end
end

local spent = redis.call('HGETALL', month_spent)
if week_spent ~= month_spent then
  for _, part in ipairs(redis.call('HGETALL', week_spent)) do
    spent[#spent + 1] = part
  end
end
return { spent, others }
