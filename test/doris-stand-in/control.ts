import { once } from 'events';
import { createServer, request, Server } from 'http';
import { json } from 'stream/consumers';
import type { Cluster } from './cluster';
import type { CommitDelay, Fault } from './faults';

/** Creates the control API: fault injection and inspection, which Doris does not offer. */
export function createControl(cluster: Cluster, setBackendUp: (up: boolean) => Promise<void>) {
  const { faults, transactions } = cluster;
  const listCommits = () =>
    transactions.history
      .filter(({ state }) => state === 'VISIBLE')
      .map(({ database, table, rows, finishedAt = 0 }) => ({
        table: `${database}.${table}`,
        rows,
        time: finishedAt,
      }))
      .sort((a, b) => a.time - b.time);
  return {
    inject: async (fault: Fault) => faults.inject(fault),
    /** Delays the commit of each load into `database`, so that concurrent loads are reordered. */
    delayCommits: async (database: string, delay: CommitDelay, seed: number) =>
      faults.delayCommits(database, delay, seed),
    /** Returns the number of commits that the injected faults have yet to affect. */
    countRemainingFaults: async () => faults.remainingCount,
    /** Returns the labels of the transactions that wait for `release`. */
    listHeldLabels: async () => faults.heldLabels,
    release: async () => faults.release(),
    /** Removes the injected faults and commit delays, and releases the held transactions. */
    clearFaults: async () => faults.clear(),
    setBackendUp,
    /** Deletes finished labels, except the newest `keepCount` of each database. */
    expireLabels: async (keepCount = 0) => transactions.expireLabels(keepCount),
    /** Acts as if the timeout of each running load and INSERT had elapsed. */
    applyTimeouts: async () => transactions.applyTimeouts(),
    /** The dropped, replaced and truncated data that `RECOVER` could restore. */
    listRecycleBin: () => cluster.recycleBin.listObjects(),
    statements: async () => cluster.statements,
    /** Returns every load and INSERT that began a transaction. */
    listTransactions: async () => transactions.history,
    /** Each visible commit in order, with its time in milliseconds since the epoch. */
    commits: async () => listCommits(),
    /** Rows committed so far, by `database.table`. */
    counts: async () => transactions.rowCounts,
  };
}

export type Control = ReturnType<typeof createControl>;

/** `POST /NAME` with a JSON array of arguments responds with `{"result": …}`. */
export function createControlServer(control: Control): Server {
  return createServer(async (incoming, response) => {
    try {
      const args = incoming.method === 'POST' ? ((await json(incoming)) as unknown[]) : [];
      const method = control[incoming.url?.slice(1) as keyof Control] as (
        ...args: unknown[]
      ) => Promise<unknown>;
      response.end(JSON.stringify({ result: await method(...args) }));
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ error: String(error) }));
    }
  });
}

/** Creates a proxy for the control API of a stand-in that runs in another process. */
export function createRemoteControl(port: number): Control {
  const callMethod = async (name: string, args: unknown[]) => {
    const outgoing = request({ host: '127.0.0.1', port, method: 'POST', path: `/${name}` });
    const [response] = await once(outgoing.end(JSON.stringify(args)), 'response');
    const { result, error } = (await json(response)) as { result?: unknown; error?: string };
    if (error) throw new Error(error);
    return result;
  };
  return new Proxy({} as Control, {
    // Promises and JSON probe for these two.
    get: (_, name) =>
      name === 'then' || name === 'toJSON'
        ? undefined
        : (...args: unknown[]) => callMethod(String(name), args),
  });
}
