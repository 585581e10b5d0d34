-- Replaces one process's running totals for a day, key, team and model, and adds what is new to the key's spend.
-- Sent twice, or late, it changes nothing.
local ledger, spent, days = KEYS[1], KEYS[2], KEYS[3]
local day, row, totals = ARGV[1], ARGV[2], ARGV[3]

local new = cjson.decode(totals)
local old = cjson.decode(redis.call('HGET', ledger, row) or '{"requests":0,"nano_usd":0}')
if new.requests > old.requests then
  redis.call('HINCRBY', spent, day, string.format('%.0f', new.nano_usd - old.nano_usd))
  redis.call('HSET', ledger, row, totals)
  redis.call('SADD', days, day)
end
