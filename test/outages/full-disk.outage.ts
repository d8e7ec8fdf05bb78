import { spawn } from 'child_process';
import { once } from 'events';
import fs from 'fs';
import path from 'path';
import { afterEach, expect, test } from 'vitest';
import { readState } from '../../src/worker/host/state-file';
import { configureCdcStream } from '../support/cdc-stream';
import { useDoris, useMirrors } from '../support/mirror';
import { repeatUntilStopped } from '../support/workload';

const doris = useDoris({ version: '4.x' });
const createMirror = useMirrors('postgres', doris);

const DISK_BYTES = 1 << 20;
const cleanUps: (() => unknown)[] = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

/** Mounts a tmpfs in a new mount namespace, which exists until the end of the test. */
async function mountDisk(mountPoint: string) {
  fs.mkdirSync(mountPoint);
  const script = `mount -t tmpfs -o size=${DISK_BYTES} disk "$0" && echo mounted && read -r _`;
  const namespaceProcess = spawn(
    'unshare',
    ['--map-root-user', '--mount', 'sh', '-c', script, mountPoint],
    {
      stdio: ['pipe', 'pipe', 'inherit'],
    },
  );
  cleanUps.push(() => namespaceProcess.stdin.end());
  await once(namespaceProcess.stdout, 'readable');
  expect(String(namespaceProcess.stdout.read())).toBe('mounted\n');
  const resolveHostPath = (name: string) =>
    `/proc/${namespaceProcess.pid}/root${mountPoint}/${name}`;
  return {
    resolveHostPath,
    enter: [
      'nsenter',
      `--target=${namespaceProcess.pid}`,
      '--user',
      '--mount',
      '--preserve-credentials',
    ],
    fill() {
      const writePadding = () =>
        fs.writeFileSync(resolveHostPath('padding'), Buffer.alloc(DISK_BYTES));
      expect(writePadding).toThrow('ENOSPC');
    },
    freeSpace: () => fs.rmSync(resolveHostPath('padding')),
  };
}

/** Creates a job with a write workload. Its Duplicate Key table exposes lost and duplicate rows. */
async function createJobOnSmallDisk() {
  const mirror = await createMirror('CREATE TABLE orders (id serial PRIMARY KEY)');
  await configureCdcStream(mirror, '(id INT) DUPLICATE KEY(id)', 'SELECT id FROM cdc_stream()');
  const { job, source } = mirror;
  const mountPoint = path.join(job.directory, 'disk');
  const disk = await mountDisk(mountPoint);
  job.launcher = disk.enter;
  const writes = repeatUntilStopped(() => source.query('INSERT INTO orders DEFAULT VALUES'), 50);
  cleanUps.push(writes.stop);
  const readJobState = () => readState(disk.resolveHostPath('state'));
  return {
    job,
    disk,
    mountPoint,
    readJobState,
    start: () => job.start('--state', `${mountPoint}/state`),
    async waitForMoreLoads() {
      const getTaskCount = async () => (await readJobState())?.totals?.succeedTaskCount ?? 0;
      const before = await getTaskCount();
      await job.waitUntil(async () => expect(await getTaskCount()).toBeGreaterThan(before + 2));
    },
    async expectNothingLost() {
      await writes.stop();
      await mirror.expectRows('t', 'SELECT id FROM orders');
      await job.stop();
    },
  };
}

test('a job retries on a full disk, logs the cause, and resumes when space is freed', async () => {
  const { job, disk, mountPoint, readJobState, start, waitForMoreLoads, expectNothingLost } =
    await createJobOnSmallDisk();
  start();
  await waitForMoreLoads();
  disk.fill();
  const message = `Cannot write the state file ${mountPoint}/state: ENOSPC: no space left on device`;
  await job.waitUntil(() => expect(job.output).toContain(message));
  const stored = await readJobState();
  expect(stored.checkpoint).toBeDefined();
  await job.waitUntil(() => expect(job.output.split(message).length).toBeGreaterThan(3));
  expect(await readJobState()).toEqual(stored);
  disk.freeSpace();
  await waitForMoreLoads();
  await expectNothingLost();
});

test.each(['SIGKILL', 'SIGTERM'] as const)(
  'after %s on a full disk, a restart reports the cause and does not modify the state file',
  async (signal) => {
    const { job, disk, mountPoint, start, waitForMoreLoads, expectNothingLost } =
      await createJobOnSmallDisk();
    start();
    await waitForMoreLoads();
    disk.fill();
    await job.waitUntil(() => expect(job.output).toContain('ENOSPC'));
    job.process.kill(signal);
    expect(await job.waitForExit()).not.toBe(0);
    const bytes = fs.readFileSync(disk.resolveHostPath('state'));
    expect(await start().waitForExit()).toBe(1);
    expect(job.output).toContain(`Cannot write the state file ${mountPoint}/state: ENOSPC`);
    expect(fs.readFileSync(disk.resolveHostPath('state'))).toEqual(bytes);
    disk.freeSpace();
    start();
    await waitForMoreLoads();
    await expectNothingLost();
  },
);

test('a job recovers from a full disk that also contains its log file', async () => {
  const { job, disk, mountPoint, start, waitForMoreLoads, expectNothingLost } =
    await createJobOnSmallDisk();
  const log = disk.resolveHostPath('log');
  job.launcher = [...disk.enter, 'sh', '-c', 'exec "$@" >>"$0" 2>&1', `${mountPoint}/log`];
  start();
  await waitForMoreLoads();
  disk.fill();
  // Fills the remainder of the log file's last block.
  expect(() => fs.appendFileSync(log, '\n'.repeat(DISK_BYTES))).toThrow('ENOSPC');
  const getTemporaryPath = () =>
    fs.readdirSync(disk.resolveHostPath('state.lock')).map((x) => `${x}/draft`)[0];
  await job.waitUntil(() =>
    fs.accessSync(disk.resolveHostPath(`state.lock/${getTemporaryPath()}`)),
  );
  disk.freeSpace();
  await waitForMoreLoads();
  await expectNothingLost();
});
