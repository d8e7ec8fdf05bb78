import { spawn } from 'child_process';
import { once } from 'events';
import fs from 'fs';
import { open as openFile } from 'fs/promises';
import { dirname } from 'path';
import { expect, test, vi } from 'vitest';
import { parseManifest } from '../../src/cli/manifest/manifest';
import { OwnershipLostError } from '../../src/common/errors';
import { FileHost } from '../../src/worker/host/file-host';
import { writeFileRequest } from '../../src/worker/host/file-requests';
import { readState } from '../../src/worker/host/state-file';
import { waitUntil } from '../support/wait-until';
import { MANIFEST, createTempFile } from './support';

const SAMPLE = fs.readFileSync('test/cli/fixtures/state-v1.jsonl', 'utf8');
const { totals } = JSON.parse(SAMPLE.split('\n')[1]);

const openHost = (file: string, manifest = MANIFEST) =>
  FileHost.open({
    ...parseManifest('job.yaml', manifest),
    file,
    task: 'run',
    signal: new AbortController().signal,
  });
const sendReport = (host: FileHost, fields = {}) =>
  host.report({ state: 'running', totals, observation: {}, ...fields });
async function reopenHost(file: string, manifest?: string) {
  const host = await openHost(file, manifest);
  return host.getAssignment().finally(() => host.close());
}

test('a job resumes with its uid, checkpoint, catalog and totals, and leaves one file', async () => {
  const file = createTempFile('');
  const host = await openHost(file);
  const first = await host.getAssignment();
  await sendReport(host, { checkpoint: { at: 1 }, catalog: 'tables' });
  await sendReport(host, { checkpoint: { at: 2 } });
  await sendReport(host);
  await host.close();
  expect(first.checkpoint).toBeUndefined();
  expect(await reopenHost(file)).toEqual({
    ...first,
    checkpoint: { at: 2 },
    catalog: 'tables',
    totals,
  });
  expect(fs.readdirSync(dirname(file))).toEqual(['file']);
});

test('state format 1 is readable, also with a truncated last line', async () => {
  expect(await reopenHost(createTempFile(SAMPLE))).toMatchObject({
    checkpoint: { at: 2 },
    catalog: '[]',
  });
  expect((await reopenHost(createTempFile(SAMPLE.slice(0, -5)))).checkpoint).toEqual({ at: 1 });
});

test('opening a version 1 file rewrites its version, so that release 0.1.0 refuses it', async () => {
  const file = createTempFile(SAMPLE);
  const host = await openHost(file);
  const [firstLine] = fs.readFileSync(file, 'utf8').split('\n');
  await host.close();
  expect(JSON.parse(firstLine)).toMatchObject({ version: 2, checkpoint: { at: 2 } });
});

test.each([
  ['of a newer version', SAMPLE.replace('"version":1', '"version":3'), 'a newer release'],
  ['damaged in the middle', SAMPLE.replace('"running"', 'running'), 'is damaged'],
  ['that is not a state file', MANIFEST, 'is not a state file'],
  ['of another job', SAMPLE.replace('"shop"', '"other"'), 'state of job default/other'],
  ['of another schema', SAMPLE.replace('"public"', '"old"'), 'postgres.schema cannot be edited'],
])('a file %s is rejected and not modified', async (_, text, message) => {
  const file = createTempFile(text);
  await expect(openHost(file)).rejects.toThrow(message);
  expect(fs.readFileSync(file, 'utf8')).toBe(text);
  expect(fs.readdirSync(dirname(file))).toEqual(['file']);
});

test('a report does not write an unchanged catalog again, and the file stays bounded', async () => {
  const file = createTempFile();
  const host = await openHost(file);
  await sendReport(host, { catalog: 'x'.repeat(300_000) });
  const before = fs.statSync(file);
  await sendReport(host, { checkpoint: { at: 0 } });
  expect(fs.statSync(file).ino).toBe(before.ino);
  expect(fs.statSync(file).size - before.size).toBeLessThan(1000);

  const task = { label: '', status: 'SUCCESS', startTime: '', finishTime: '', ...totals };
  for (let at = 1; at <= 120; at++) {
    const checkpoint = { at, padding: 'x'.repeat(20_000) };
    await sendReport(host, { checkpoint, tasks: [{ ...task, taskId: `${at}` }] });
  }
  expect(fs.statSync(file).size).toBeLessThan(800_000);
  const { checkpoint, tasks } = await readState(file);
  expect([checkpoint.at, tasks.length, tasks[0].taskId]).toEqual([120, 100, '21']);
  await host.close();
});

test('a running process keeps its lock, and a killed process is detected as terminated', async () => {
  const file = createTempFile();
  const script = `require('./src/worker/host/state-lock').StateLock.acquire(process.argv[1])
    .then(() => { console.log(); process.stdin.resume(); })`;
  const owner = spawn(process.execPath, ['-r', 'esbuild-register', '-e', script, file]);
  await once(owner.stdout, 'data');
  await expect(openHost(file)).rejects.toThrow(`in use by process ${owner.pid}`);
  owner.kill('SIGKILL');
  await once(owner, 'exit');
  expect((await reopenHost(file)).predecessorMayLive).toBe(false);
});

test('a process on another machine is fenced, and assumed to be still running', async () => {
  const file = createTempFile();
  const stale = await openHost(file);
  await sendReport(stale, { checkpoint: { at: 1 } });
  const [lockFile] = fs.readdirSync(`${file}.lock`);
  fs.renameSync(
    `${file}.lock/${lockFile}`,
    `${file}.lock/${lockFile.replace(/^\w+/, 'elsewhere')}`,
  );

  expect((await reopenHost(file)).predecessorMayLive).toBe(true);
  await expect(stale.confirmOwnership()).rejects.toThrow(OwnershipLostError);
  await expect(sendReport(stale, { checkpoint: { at: 2 } })).rejects.toThrow(OwnershipLostError);
  await stale.close();
  expect(await reopenHost(file)).toMatchObject({ checkpoint: { at: 1 }, predecessorMayLive: true });
});

test('a full disk delays the acknowledgement of a report, and loses no state', async () => {
  const file = createTempFile();
  const host = await openHost(file);
  await sendReport(host, { checkpoint: { at: 1 } });
  const probe = await openFile(file);
  await probe.close();
  const [append, write] = ['appendFile', 'writeFile'].map((method) =>
    vi.spyOn(Object.getPrototypeOf(probe), method).mockImplementation(async function (data) {
      await this.write(data.slice(0, 20));
      throw new Error('ENOSPC: no space left on device');
    }),
  );
  let acknowledged = false;
  const reported = sendReport(host, { checkpoint: { at: 2 } }).then(() => (acknowledged = true));
  await waitUntil(() => expect(write).toHaveBeenCalled());
  expect([acknowledged, (await readState(file)).checkpoint]).toEqual([false, { at: 1 }]);

  append.mockRestore();
  write.mockRestore();
  await reported;
  expect((await readState(file)).checkpoint).toEqual({ at: 2 });
  await host.close();
});

test('requests come from the manifest and from commands, and neither reverts the other', async () => {
  const file = createTempFile();
  const host = await openHost(file);
  const { uid, requests } = (await host.getAssignment()).job;
  expect(requests).toEqual({ resync: '1' });
  await writeFileRequest(file, uid, { resync: 'a:orders' });
  expect((await sendReport(host)).requests).toEqual({ resync: 'a:orders' });
  await host.close();
  expect((await reopenHost(file)).job.requests).toEqual({ resync: 'a:orders' });
  const edited = MANIFEST.replace('resync: 1', 'resync: 2');
  expect((await reopenHost(file, edited)).job.requests).toEqual({ resync: '2' });
});
