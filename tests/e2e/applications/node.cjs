// node node.cjs APPLICATION URL prints what the application saw.
const { EventEmitter, once } = require("node:events");
const [application, given] = process.argv.slice(2);
// On an IPv6-only network Node resolves no name to 127.0.0.1, and Knex keeps the brackets around an address.
const address = new URL(given).hostname.replace(/^localhost$/, "127.0.0.1").replace(/[[\]]/g, "");
const url = `${given}&host=${address}`;

const applications = {
  async knex() {
    const seen = [];
    const tenants = ["north", "south"].map((name) => [
      name,
      require("knex")({ client: "pg", connection: url, searchPath: [name, "public"], pool: { min: 0, max: 4 } }),
    ]);
    for (const [name, knex] of tenants) {
      await knex.schema.createSchema(name);
      await knex.schema.createTable("users", (table) => table.text("name"));
      await Promise.all([1, 2, 3, 4].map((n) => knex("users").insert({ name: name + n })));
    }
    for (const [, knex] of tenants) {
      seen.push(await knex("users").orderBy("name").pluck("name"));
      seen.push(await knex("pg_tables").where({ tablename: "users" }).orderBy("schemaname").pluck("schemaname"));
      await knex.destroy();
    }
    return seen;
  },

  async timeouts() {
    const { Client } = require("pg");
    const clients = [new Client({ connectionString: url, statement_timeout: 200 }), new Client(url)];
    for (const client of clients) await client.connect();
    await clients[1].query("SET statement_timeout = 200");
    const seen = [];
    for (const client of [...clients, ...clients]) {
      seen.push(await client.query("SELECT pg_sleep(20)").catch((error) => error.code));
    }
    for (const client of clients) await client.end();
    return seen;
  },

  // It polls once an hour, so only a notification can bring it a job.
  async worker() {
    const { run, Logger } = require("graphile-worker");
    const events = new EventEmitter();
    const listening = once(events, "pool:listen:success");
    const runner = await run({
      connectionString: url,
      pollInterval: 3600_000,
      events,
      logger: new Logger(() => () => {}),
      taskList: { echo: async ({ number }) => void events.emit("echoed", number) },
    });
    await listening;
    await new Promise((resolve) => setTimeout(resolve, 500));
    const seen = [];
    for (const number of [0, 1, 2, 3, 4]) {
      const echoed = once(events, "echoed", { signal: AbortSignal.timeout(30_000) });
      await runner.addJob("echo", { number });
      seen.push(...(await echoed));
    }
    await runner.stop();
    return seen;
  },
};

applications[application]().then((seen) => console.log(JSON.stringify(seen)));
