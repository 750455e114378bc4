"""FastAPI with a linear model, and a Redis write for each transaction. Arguments: PORT REDIS_URL"""

import math
import sys

import msgspec
import redis.asyncio
import uvicorn
from fastapi import FastAPI, Request, Response

WEIGHTS, BIAS = {f"f{j}": 0.5 for j in range(20)}, -4.7  # The best for `workload.draw`.

port, redis_url = sys.argv[1:]
app, store = FastAPI(), redis.asyncio.Redis.from_url(redis_url)


@app.post("/v1/transactions")
async def decide(request: Request):
    body = await request.body()
    fields = msgspec.json.decode(body)
    await store.set(fields["id"], body)
    score = 1 / (1 + math.exp(-BIAS - sum(w * fields[name] for name, w in WEIGHTS.items())))
    decision = "decline" if score > 0.8 else "review" if score > 0.2 else "approve"
    answer = {"id": fields["id"], "score": score, "decision": decision}
    return Response(msgspec.json.encode(answer), media_type="application/json")


uvicorn.run(app, port=int(port), access_log=False, log_level="warning")
