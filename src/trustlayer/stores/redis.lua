-- Answers each request of remote.py for a RedisStore.
--
-- All that an audience must remember is in one hash, so no eviction or DEL can take only a part:
--   version epoch run durable writes lost horizon facts used    the book itself
--   e:KEY  "expires payer weight nonce intent digest accepted_at"    n:NONCE  its KEY
--   c:KEY  "expires payer"    a:KEY  the amount spent                r:KEY    a receipt
--   f:N    a fact             k:KEY  that it is known                s:KEY    a subject's last N
--   p:KEY  a payer's use      w:RUN  the count of writes when that run of the server ended
-- The sorted set only orders entries and counters for deletion.
local hash, endings = KEYS[1], KEYS[2]
local r = cjson.decode(ARGV[1])
local run, durable, promoted = ARGV[2], ARGV[3], ARGV[4]

local function get(field) return redis.call('HGET', hash, field) end
local function set(...) redis.call('HSET', hash, ...) end
local function whole(number) return string.format('%d', number) end

local function words(text)
  local list = {}
  for word in string.gmatch(text, '%S+') do list[#list + 1] = word end
  return list
end

-- Times and amounts stay text, since a double cannot hold them. At one width they sort as numbers.
-- Nothing that is kept is negative, so all negatives may sort alike.
local function wide(decimal)
  if string.sub(decimal, 1, 1) == '-' then return string.rep('0', 20) end
  return '1' .. string.rep('0', 19 - #decimal) .. decimal
end

local b = {}
do
  local names = {'version', 'epoch', 'run', 'durable', 'writes', 'lost', 'horizon', 'facts', 'used'}
  for i, value in ipairs(redis.call('HMGET', hash, unpack(names))) do b[names[i]] = value end
end

-- Noted in the book, so that every other process stops too.
local function condemn(why)
  redis.pcall('HSET', hash, 'lost', why)
  return why
end

local function fault()
  if not b.version then return 'empty' end
  if b.lost then return b.lost end
  if r.epoch then
    if r.epoch ~= b.epoch then return 'replaced' end
    -- Counted for each run, so that what others wrote since a rollback cannot hide it.
    if r.writes > tonumber(r.run == b.run and b.writes or get('w:' .. r.run) or -1) then
      return condemn('lost')
    end
  end
  -- A snapshot or a replica can be behind, and a process that starts now could not tell.
  if run ~= b.run and (b.durable ~= '1' or durable ~= '1' or promoted == '1') then
    return condemn('doubtful')
  end
end

if b.version and tonumber(b.version) ~= r.version then return '{"fault":"version"}' end
local wrong = fault()
if r.op == 'begin' then
  if not wrong then return '{"result":false}' end
  if not b.version then
    set('version', r.version, 'writes', 0, 'horizon', wide('-1'), 'facts', 0, 'used', 0,
        'epoch', r.new_epoch, 'run', run, 'durable', durable)
    redis.call('DEL', endings)
  end
  set('epoch', r.new_epoch, 'run', run, 'durable', durable)
  redis.call('HDEL', hash, 'lost')
  return '{"result":true}'
end
if wrong then return cjson.encode({fault = wrong}) end
b.facts, b.used = tonumber(b.facts), tonumber(b.used)
-- An error ends a script without undoing it, so what can fail is tried before any write.
if r.write then redis.call('ZCARD', endings) end

local changed = false

local function used_by(payer) return tonumber(get('p:' .. payer) or 0) end

local function use(payer, entries)
  b.used = b.used + entries
  if redis.call('HINCRBY', hash, 'p:' .. payer, whole(entries)) == 0 then
    redis.call('HDEL', hash, 'p:' .. payer)
  end
  changed = true
end

local function learn(facts)
  for _, fact in ipairs(facts) do
    if not get('k:' .. fact.key) then
      b.facts, changed = b.facts + 1, true
      local n = whole(b.facts)
      set('k:' .. fact.key, 1, 'f:' .. n, fact.text, 's:' .. fact.subject, n, 'facts', n)
    end
  end
end

local function purge(to)
  local due = redis.call('ZRANGEBYLEX', endings, '-', '(' .. wide(to) .. '~', 'LIMIT', 0, r.purge)
  for _, member in ipairs(due) do
    redis.call('ZREM', endings, member)  -- first, as a server that is out of memory allows it
    local field, key = string.sub(member, 21), string.sub(member, 23)
    local item = words(get(field) or '')
    if item[1] == string.sub(member, 1, 20) then
      if item[1] > b.horizon then
        b.horizon = item[1]
        set('horizon', b.horizon)
      end
      redis.call('HDEL', hash, field, 'a:' .. key, 'r:' .. key, 'n:' .. (item[4] or ''))
      use(item[2], -tonumber(item[3] or 1))
    end
  end
end

-- Or the refused retry would be accepted once the first was forgotten.
local function extend(key, expires)
  local field = 'e:' .. key
  local text = get(field)
  local before = string.sub(text, 1, 20)
  if before < expires then
    set(field, expires .. string.sub(text, 21))
    redis.call('ZADD', endings, 0, expires .. field)
    redis.call('ZREM', endings, before .. field)
    changed = true
  end
end

local function repeated(c)
  local by_nonce, by_id = unpack(redis.call('HMGET', hash, 'n:' .. c.nonce, 'e:' .. c.id))
  if r.write and by_nonce then extend(by_nonce, wide(c.expires)) end
  if r.write and by_id then extend(c.id, wide(c.expires)) end
  if by_nonce then return 'replayed ' .. words(get('e:' .. by_nonce))[6] end
  if by_id then
    local first = words(by_id)
    return first[5] == c.intent and 'duplicate ' .. first[6] or 'id-conflict'
  end
end

local function lacking(used, payer, needed)
  if used_by(payer) + needed > r.share then return 'share' end
  if used + needed > r.capacity then return 'full' end
end

local function record(c, needed)
  local expires = wide(c.expires)
  local entry = table.concat({expires, c.payer, 1, c.nonce, c.intent, c.digest, c.now}, ' ')
  set('e:' .. c.id, entry, 'n:' .. c.nonce, c.id)
  redis.call('ZADD', endings, 0, expires .. 'e:' .. c.id)
  for _, charge in ipairs(c.charges) do
    local field, ends = 'c:' .. charge.key, wide(charge.expires)
    if redis.call('HSETNX', hash, field, ends .. ' ' .. c.payer) == 1 then
      redis.call('ZADD', endings, 0, ends .. field)
    end
    redis.call('HINCRBY', hash, 'a:' .. charge.key, charge.amount)  -- exact, in 64 bits
  end
  use(c.payer, needed)
  if #c.learns > 0 then
    learn(c.learns)
    use(c.fact_payer, #c.learns)
  end
end

local function admit(c)
  if c.facts_seen > b.facts then return 'forgotten' end
  if c.facts_seen < b.facts then
    for _, subject in ipairs(c.subjects) do
      if tonumber(get('s:' .. subject) or 0) > c.facts_seen then return 'stale' end
    end
  end
  if wide(c.first_expiry) <= b.horizon then return 'expired' end
  local refusal = repeated(c)
  if refusal then return refusal end
  local needed = 1
  for i, charge in ipairs(c.charges) do
    local spent = get('a:' .. charge.key)
    if wide(spent or '0') > wide(charge.most) then
      return 'budget-exhausted ' .. (i - 1) .. ' ' .. (spent or '0')
    end
    if not spent then needed = needed + 1 end
  end
  refusal = lacking(b.used, c.payer, needed)
    or #c.learns > 0 and lacking(b.used + needed, c.fact_payer, #c.learns)
  if refusal then return refusal end
  if r.write then record(c, needed) end
  return 'ok'
end

local result = {}
if r.op == 'admit' then
  local purged_to
  for i, c in ipairs(r.claims) do
    if r.write and c.purge_to ~= purged_to then
      purged_to = c.purge_to
      purge(purged_to)
    end
    result[i] = admit(c)
  end
elseif r.op == 'learn' then
  learn(r.learns)
elseif r.op == 'keep' then
  local item = words(get('e:' .. r.id) or '')
  if item[6] == r.digest and redis.call('HEXISTS', hash, 'r:' .. r.id) == 0 then
    item[3] = whole(item[3] + r.weight)
    set('r:' .. r.id, r.receipt, 'e:' .. r.id, table.concat(item, ' '))
    use(item[2], r.weight)
  end
elseif r.op == 'facts' then
  for n = r.after + 1, b.facts do
    result[#result + 1] = get('f:' .. whole(n)) or error('a fact is missing')
  end
elseif r.op == 'entry' then
  local item = words(get('e:' .. r.id) or '')
  if item[1] then result = {item[6], item[7], get('r:' .. r.id) or cjson.null} end
elseif r.op == 'spent' then
  for i, key in ipairs(r.keys) do result[i] = get('a:' .. key) or '0' end
end

if changed then
  if run ~= b.run then set('w:' .. b.run, b.writes) end
  b.run, b.writes = run, whole(b.writes + 1)
  set('run', run, 'durable', durable, 'writes', b.writes, 'used', whole(b.used))
end
return cjson.encode({result = result, epoch = b.epoch, run = b.run, writes = b.writes})
