-- Takes one process's report on a key, and decides on its waiting requests by the rule of `Allowance::check`.
local window, holds, spent = KEYS[1], KEYS[2], KEYS[3]
local motion = cjson.decode(ARGV[1])
local now = motion.second

local function integer(number)
  return string.format('%.0f', number)
end

local function entries(hash)
  local flat, at = redis.call('HGETALL', hash), -1
  return function()
    at = at + 2
    return flat[at], flat[at + 1]
  end
end

-- The window: for each Unix second, "requests tokens".
local slots = {}
for second, counts in entries(window) do
  if math.abs(now - second) < motion.window_seconds then
    local requests, tokens = string.match(counts, '(%d+) (%d+)')
    slots[tonumber(second)] = { tonumber(requests), tonumber(tokens) }
  else
    redis.call('HDEL', window, second)
  end
end

local function count(second, requests, tokens)
  local slot = slots[second] or { 0, 0 }
  slots[second] = { slot[1] + requests, slot[2] + tokens }
  redis.call('HSET', window, integer(second), integer(slots[second][1]) .. ' ' .. integer(slots[second][2]))
  redis.call('EXPIRE', window, 2 * motion.window_seconds)
end

for _, load in ipairs(motion.used) do
  if now - load[1] < motion.window_seconds then
    count(load[1], load[2], load[3])
  end
end

local requests, tokens = 0, 0
for _, slot in pairs(slots) do
  requests, tokens = requests + slot[1], tokens + slot[2]
end

-- The holds: for each process, "tokens amount expiry".
local others_tokens, others_amount = 0, 0
for run, hold in entries(holds) do
  local its_tokens, its_amount, expires = string.match(hold, '(%d+) (%d+) (%d+)')
  if run == motion.run or tonumber(expires) <= now then
    redis.call('HDEL', holds, run)
  else
    others_tokens, others_amount = others_tokens + its_tokens, others_amount + its_amount
  end
end

local days = {}
for day, amount in entries(spent) do
  days[#days + 1] = { day, amount }
end

local function spent_since(first)
  local sum = 0
  for _, day in ipairs(days) do
    if day[1] >= first then
      sum = sum + day[2]
    end
  end
  return sum
end

local function is_below(used, limit)
  return limit == cjson.null or used < limit
end

local held_tokens, held_amount, admitted = motion.held_tokens, motion.held_amount, {}
for at, request in ipairs(motion.requests) do
  local fits = is_below(requests, request.requests_per_minute)
    and is_below(tokens + others_tokens + held_tokens, request.tokens_per_minute)
    and is_below(spent_since(request.budget_since) + others_amount + held_amount, request.budget)
  admitted[at] = fits and 1 or 0
  if fits then
    held_tokens, held_amount = held_tokens + request.tokens, held_amount + request.amount
    if request.requests_per_minute ~= cjson.null then
      requests = requests + 1
      count(now, 1, 0)
    end
  end
end

if held_tokens + held_amount > 0 then
  local hold = { integer(held_tokens), integer(held_amount), integer(now + motion.lease_seconds) }
  redis.call('HSET', holds, motion.run, table.concat(hold, ' '))
  redis.call('EXPIRE', holds, motion.lease_seconds)
end

local loads = {}
for second, slot in pairs(slots) do
  loads[#loads + 1] = { second, slot[1], slot[2] }
end
return { admitted, loads, days, others_tokens, others_amount }
