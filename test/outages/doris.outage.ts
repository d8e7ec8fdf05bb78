import fs from 'fs';
import { setTimeout as sleep } from 'timers/promises';
import { describe, expect, it } from 'vitest';
import { reservePort } from '../stack';
import { configureCdcStream } from '../support/cdc-stream';
import type { LocalJob } from '../support/local-job';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { expectSameRows } from '../support/same-rows';
import { TcpProxy } from '../support/tcp-proxy';

const doris = useDoris({ version: '4.x' });

/** The backlog is 1 GiB of distinct rows, written in steps over at least two minutes. */
const STEPS = 64;
const STEP_MS = 2000;
const ROWS_PER_STEP = 512;
const ROW_BYTES = 32 * 1024;
/** After these steps the worker's batch buffers are full. */
const WARM_UP_STEPS = 8;
const CATCH_UP_TIMEOUT_MS = 600_000;

const MAX_GROWTH_MIB = 24;
const MAX_PEAK_MIB = 256;

function readPeakMemoryMib({ process }: LocalJob): number {
  const status = fs.readFileSync(`/proc/${process.pid}/status`, 'utf8');
  return Math.round(Number(/VmHWM:\s*(\d+)/.exec(status)[1]) / 1024);
}

/** Routes all of the job's Doris connections through proxies. */
async function proxyDoris({ job }: Mirror): Promise<TcpProxy[]> {
  const { httpPort, backendPort, queryPort } = doris();
  const proxies = await Promise.all([httpPort, backendPort, queryPort].map(TcpProxy.create));
  const [frontend, backend, sql] = proxies;
  const addresses = { url: frontend.url, backendUrls: [backend.url], queryPort: sql.port };
  Object.assign(job.spec.target, addresses);
  return proxies;
}

describe.each([
  ['a mirror', 'postgres'],
  ['a mirror', 'mysql'],
  ['a cdc_stream()', 'mariadb'],
] as const)('%s of %s', (mode, kind) => {
  const createMirror = useMirrors(kind, doris);

  it('uses bounded memory during a long Doris outage, and then catches up', async () => {
    const mirror = await createMirror(`CREATE TABLE orders (id int PRIMARY KEY, body text);
      INSERT INTO orders VALUES (0, 'first')`);
    const { job, source } = mirror;
    const table = mode === 'a mirror' ? 'orders' : 't';
    if (mode !== 'a mirror') {
      const definition = '(id INT, body STRING) DUPLICATE KEY(id)';
      await configureCdcStream(mirror, definition, 'SELECT id, body FROM cdc_stream()');
    }
    const proxies = await proxyDoris(mirror);
    await job.startAndWait();
    await mirror.expectRows(table, 'SELECT * FROM orders');

    let step = 0;
    const writeUntil = async (lastStep: number) => {
      for (; step < lastStep; step++) {
        const id = `n + ${step * ROWS_PER_STEP}`;
        const body = `repeat(md5(concat(${id}, '')), ${ROW_BYTES / 32})`;
        const insert = `INSERT INTO orders SELECT ${id}, ${body} FROM ${source.generateSeries(
          ROWS_PER_STEP,
        )}`;
        await Promise.all([source.query(insert), sleep(STEP_MS)]);
      }
    };
    // Doris is unresponsive for the first half, and then closes every connection.
    const ports = proxies.map((proxy) => proxy.targetPort);
    const closedPort = await reservePort();
    for (const proxy of proxies) {
      void proxy.stall((STEPS / 2) * STEP_MS).then(() => proxy.closeConnections());
      proxy.targetPort = closedPort;
    }
    await writeUntil(WARM_UP_STEPS);
    const early = readPeakMemoryMib(job);
    await writeUntil(STEPS);
    const late = readPeakMemoryMib(job);
    expect((await job.readState()).state).toBe('retrying');
    expect(await mirror.readTargetRows(table, 'id')).toHaveLength(1);

    proxies.forEach((proxy, index) => (proxy.targetPort = ports[index]));
    const countRows = async () =>
      Number((await mirror.readTargetRows(table, 'COUNT(*) AS n'))[0].n);
    const expectCaughtUp = async () =>
      expect(await countRows()).toBeGreaterThan(STEPS * ROWS_PER_STEP);
    await job.waitUntil(expectCaughtUp, CATCH_UP_TIMEOUT_MS);
    const peak = readPeakMemoryMib(job);
    await job.stop();
    for (const proxy of proxies) proxy.stop();

    console.log(`${mode} of ${kind}, peak memory in MiB:`, { early, late, peak });
    const digests = 'id, md5(body) AS digest';
    const expected = await source.query(`SELECT ${digests} FROM orders`);
    expectSameRows(await mirror.readTargetRows(table, digests), expected);
    expect(late - early).toBeLessThanOrEqual(MAX_GROWTH_MIB);
    expect(peak).toBeLessThanOrEqual(MAX_PEAK_MIB);
  });
});
