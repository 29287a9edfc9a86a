"""procrastinate: a worker that polls once an hour, so that only a notification can bring it a job."""

import asyncio
import json
import sys

import procrastinate

connector = procrastinate.PsycopgConnector(conninfo=sys.argv[1], min_size=4, max_size=4)
app, done = procrastinate.App(connector=connector), asyncio.Queue()


@app.task(name="echo")
async def echo(number):
    await done.put(number)


async def main():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        worker = asyncio.create_task(
            app.run_worker_async(fetch_job_polling_interval=3600, install_signal_handlers=False)
        )
        listening = """SELECT count(*) AS n FROM pg_stat_activity WHERE datname = current_database()
            AND query ~ 'LISTEN|listening_channels' AND pid <> pg_backend_pid()"""
        while not (await connector.execute_query_one_async(listening))["n"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

        async def notified_until_done():
            # The worker can miss a notification even on a direct connection. Nothing else wakes it.
            again = """NOTIFY "procrastinate_any_queue_v1", '{"type": "job_inserted", "job_id": 0}'"""
            while True:
                try:
                    return await asyncio.wait_for(done.get(), 2)
                except TimeoutError:
                    await connector.execute_query_async(again)

        found = []
        for number in range(5):
            await echo.defer_async(number=number)
            found.append(await asyncio.wait_for(notified_until_done(), 30))
        worker.cancel()
        await asyncio.wait([worker])
    print(json.dumps(found))


if __name__ == "__main__":
    asyncio.run(main())
