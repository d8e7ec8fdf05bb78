/** Measures an S3 job with a large prefix: idle cost, and the latency of new and late files. */
import assert from 'assert';
import { spawn } from 'child_process';
import { createHash } from 'crypto';
import { once } from 'events';
import fs from 'fs';
import os from 'os';
import path from 'path';
import { forEachConcurrently, sleep } from '../src/common/async';
import { readState } from '../src/worker/host/state-file';
import { startDoris, startS3 } from '../test/stack';
import { waitUntil } from '../test/support/wait-until';
import { createS3Bucket, startS3Proxy, createS3SourceSpec } from '../test/support/s3-files';
import { createDorisClient } from '../test/support/sql-client';

const KEYS = Number(process.argv[2] ?? 100_000);
const MAX_INTERVAL = 1;
const IDLE_SECONDS = 5;
const NEW_FILES = 5;
const TICK_MS = 10;

process.env.AWS_EC2_METADATA_DISABLED = 'true';

/** Puts 1,000 keys under each prefix, like a layout with one prefix per day. */
const formatKey = (id: number) => `logs/${String(id).padStart(8, '0').replace(/...$/, '/$&')}.csv`;
const formatBody = (id: number) => `${id}\n`;
const getElapsedSeconds = (startTime: number) => (Date.now() - startTime) / 1000;
const printResult = (title: string, value: string) => console.log(`${title.padEnd(40)}${value}`);

function readUsage(pid: number) {
  const fields = fs.readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ');
  const [, peak] = /VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'));
  return {
    cpuMs: (Number(fields[13]) + Number(fields[14])) * TICK_MS,
    peakMiB: Number(peak) / 1024,
  };
}

function startWorker(directory: string, doris, s3, endpoint: string) {
  const spec = {
    properties: { maxInterval: MAX_INTERVAL },
    source: { s3: createS3SourceSpec(endpoint, 's3://files/logs/*/*.csv') },
    sql: 'INSERT INTO bench.t SELECT * FROM S3()',
    target: {
      url: `http://${doris.host}:${doris.httpPort}`,
      queryPort: doris.queryPort,
      user: doris.user,
      passwordSecretRef: { name: 'logins', key: 'doris' },
    },
  };
  const stringData = { doris: doris.password, accessKey: s3.accessKey, secretKey: s3.secretKey };
  const documents = [
    {
      apiVersion: 'doris-streaming.dev/v1alpha1',
      kind: 'StreamingJob',
      metadata: { name: 'bench' },
      spec,
    },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'logins' }, stringData },
  ];
  const [manifest, state] = ['job.yaml', 'state'].map((name) => path.join(directory, name));
  fs.writeFileSync(manifest, documents.map((document) => JSON.stringify(document)).join('\n---\n'));
  const program = path.join(__dirname, '../dist/streamingjob.js');
  const child = spawn(process.execPath, [program, 'run', manifest, '--state', state], {
    stdio: ['ignore', 'ignore', 'inherit'],
    env: { ...process.env, LOG_LEVEL: 'warn' },
  });
  return { child, state };
}

/** Records the files `ids` as loaded. Loading them would only measure the stand-in. */
async function markAsLoaded(ids: number[], stateFile: string, sql) {
  const { checkpoint, namespace, name } = await readState(stateFile);
  const progress = checkpoint.progress as { ledgerScope: string };
  const book = `${namespace}/${name}/${progress.ledgerScope}`;
  for (let offset = 0; offset < ids.length; offset += 5000) {
    const rows = ids.slice(offset, offset + 5000).map((id) => {
      const etag = createHash('md5').update(formatBody(id)).digest('hex');
      return `('${book}', '${formatKey(id)}', '${etag}')`;
    });
    await sql.query(`INSERT INTO bench.streamingjob_ledger VALUES ${rows.join()}`);
  }
  Object.assign(progress, { fileCount: ids.length, lastKey: formatKey(ids[ids.length - 1]) });
  fs.appendFileSync(stateFile, `${JSON.stringify({ checkpoint })}\n`);
}

async function measureS3Job(doris, s3, directory: string) {
  const [files, proxy, sql] = [
    await createS3Bucket(s3),
    await startS3Proxy(s3.endpoint),
    createDorisClient(doris),
  ];
  await sql.query('CREATE DATABASE bench');
  await sql.query(
    'CREATE TABLE bench.t (id INT) DUPLICATE KEY(id) DISTRIBUTED BY HASH(id) BUCKETS 1 ' +
      "PROPERTIES ('replication_num' = '1')",
  );
  const uploadFile = (id: number) => files.put(formatKey(id), formatBody(id));
  // The first run, on an empty prefix, creates the ledger and the checkpoint.
  const first = startWorker(directory, doris, s3, s3.endpoint);
  await waitUntil(async () => assert.equal((await readState(first.state))?.state, 'running'));
  first.child.kill();
  await once(first.child, 'close');
  console.error(`Uploading ${KEYS} files`);
  const ids = Array.from({ length: KEYS }, (_, index) => index + 1);
  await forEachConcurrently(ids, 16, uploadFile);
  await markAsLoaded(ids, first.state, sql);

  // A poll requests one batch of keys, and a full listing requests pages of 1,000.
  const listings = { polls: 0, fullListingPages: 0, fullListingStartTime: 0, lastPageTime: 0 };
  proxy.before = ({ url: { searchParams }, fromWorker }) => {
    if (!fromWorker) return;
    if (searchParams.get('max-keys') !== '1000') return void listings.polls++;
    if (!searchParams.has('start-after')) listings.fullListingStartTime = Date.now();
    listings.fullListingPages++;
    listings.lastPageTime = Date.now();
  };
  const startedAt = Date.now();
  const { child, state } = startWorker(directory, doris, s3, proxy.endpoint);
  const waitForCondition = async (condition: () => boolean | Promise<boolean>, pauseMs = 20) => {
    while (!(await condition())) {
      if (child.exitCode !== null) throw new Error('The worker has exited');
      await sleep(pauseMs);
    }
  };
  const countLoadedRows = async () => (await doris.control.counts())['bench.t'] ?? 0;
  const waitForFullListing = () =>
    waitForCondition(
      () =>
        listings.fullListingPages >= KEYS / 1000 && getElapsedSeconds(listings.lastPageTime) > 3,
    );
  const measureLoadLatency = async (id: number) => {
    const before = await countLoadedRows();
    await uploadFile(id);
    const startTime = Date.now();
    await waitForCondition(async () => (await countLoadedRows()) > before);
    return getElapsedSeconds(startTime);
  };

  try {
    await waitForCondition(() => listings.fullListingStartTime > startedAt);
    const usageBeforeListing = readUsage(child.pid);
    await waitForFullListing();
    const idle = { ...listings, ...readUsage(child.pid) };
    printResult('Keys', `${KEYS}, with maxInterval ${MAX_INTERVAL} s`);
    printResult(
      'Full listing for late files',
      `${idle.fullListingPages} listings, ` +
        `${((idle.lastPageTime - idle.fullListingStartTime) / 1000).toFixed(1)} s, ` +
        `${idle.cpuMs - usageBeforeListing.cpuMs} ms of worker CPU`,
    );

    // Worst case: the lowest key is added just after a full listing has passed it.
    const late = measureLoadLatency(0);
    await sleep(IDLE_SECONDS * 1000);
    const polls = listings.polls - idle.polls;
    printResult(
      'Idle poll',
      `${polls} listings in ${IDLE_SECONDS} s, ` +
        `${((readUsage(child.pid).cpuMs - idle.cpuMs) / polls).toFixed(0)} ms of worker CPU each`,
    );
    printResult('Late file, at worst, loaded after', `${(await late).toFixed(1)} s`);

    const times = [];
    for (let id = KEYS + 1; id <= KEYS + NEW_FILES; id++) times.push(await measureLoadLatency(id));
    printResult(
      `New file, slowest of ${NEW_FILES}, loaded after`,
      `${Math.max(...times).toFixed(1)} s`,
    );
    printResult('Peak memory of the worker', `${readUsage(child.pid).peakMiB.toFixed(0)} MiB`);

    const { checkpoint, totals, observation } = await readState(state);
    printResult(
      'Checkpoint, totals and offsets',
      `${JSON.stringify({ checkpoint, totals, observation }).length} bytes`,
    );
    assert.equal(
      await countLoadedRows(),
      1 + NEW_FILES,
      'Only the late and the new files may be loaded',
    );
  } finally {
    if (child.kill()) await once(child, 'close');
    proxy.stop();
    await sql.close();
  }
}

async function main() {
  const [doris, s3] = await Promise.all([startDoris({ version: '4.x' }), startS3()]);
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'streamingjob-bench-'));
  try {
    await measureS3Job(doris, s3, directory);
  } finally {
    fs.rmSync(directory, { recursive: true });
    await Promise.all([doris.stop(), s3.stop()]);
  }
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
